package gateway

import "github.com/stretto/stretto/gateway/internal/mount"

const (
	healthPath       = "/healthz"
	conversationPath = "/v1/conversations/{id}"
	taskPath         = conversationPath + "/tasks/{task}"
)

var routes = []route{
	{"GET", "/v1/conversations", List, nil, (*exchange).conversations},
	{"DELETE", "/v1/conversations", Delete, nil, (*exchange).deleteConversations},
	{"GET", conversationPath, Read, nil, (*exchange).conversation},
	{"PUT", conversationPath, Import, bodyOf[importBody], (*exchange).importTranscript},
	{"PATCH", conversationPath, Rename, bodyOf[titleBody], (*exchange).setTitle},
	{"POST", conversationPath + "/fork", Fork, bodyOf[forkBody], (*exchange).fork},
	{"POST", conversationPath + "/rewind", Rewind, bodyOf[rewindBody], (*exchange).rewind},
	{"GET", conversationPath + "/calls/{call}", Read, nil, (*exchange).call},
	{"GET", conversationPath + "/turns/{turn}", Read, nil, (*exchange).turnState},
	{"DELETE", conversationPath, Delete, nil, (*exchange).deleteConversation},
	{"POST", conversationPath + "/messages", Send, bodyOf[messageBody], (*exchange).send},
	{"GET", conversationPath + "/messages", Read, nil, (*exchange).transcript},
	{"GET", conversationPath + "/events", Read, nil, (*exchange).events},
	{"GET", conversationPath + "/steps/{step}/request", ReadRequest, nil, (*exchange).stepRequest},
	{"GET", conversationPath + "/usage", ReadUsage, nil, (*exchange).usage},
	{"POST", conversationPath + "/cancel", Cancel, nil, (*exchange).cancel},
	{"POST", conversationPath + "/turns/{turn}/cancel", Cancel, nil, (*exchange).cancelTurn},
	{"POST", conversationPath + "/approvals/{call}", Decide, bodyOf[decisionBody], (*exchange).decide},
	{"POST", conversationPath + "/results/{call}", PostResult, bodyOf[resultBody], (*exchange).postResult},
	{"PUT", conversationPath + "/focus", Send, bodyOf[focusBody], (*exchange).focus},
	{"DELETE", conversationPath + "/focus", Send, nil, (*exchange).liftFocus},

	{"GET", conversationPath + "/tasks", Read, nil, (*exchange).tasks},
	{"GET", taskPath, Read, nil, (*exchange).task},
	{"GET", taskPath + "/events", Read, nil, (*exchange).taskEvents},
	{"GET", taskPath + "/messages", Read, nil, (*exchange).taskTranscript},
	{"GET", taskPath + "/steps/{step}/request", ReadRequest, nil, (*exchange).stepRequest},
	{"POST", taskPath + "/messages", Send, bodyOf[taskMessageBody], (*exchange).sendToTask},
	{"POST", taskPath + "/cancel", Cancel, nil, (*exchange).cancelTask},

	{"POST", mount.AISDK, Send, bodyOf[chatBody], (*exchange).postChat},
	{"GET", chatPath, Read, nil, (*exchange).chatHistory},
	{"GET", resumePath, Read, nil, (*exchange).resumeChat},
	{"POST", chatPath + "/stop", Cancel, nil, (*exchange).cancel},
	{"POST", mount.AGUI, Send, bodyOf[runBody], (*exchange).postRun},
	{"POST", mount.AGUI + "/{id}/stop", Cancel, nil, (*exchange).cancel},

	{"GET", "/v1/approvals", List, nil, (*exchange).approvals},
	{"GET", "/v1/usage", ReadUsage, nil, (*exchange).usage},
	{"GET", "/v1/notes", ReadNotes, nil, (*exchange).notes},
	{"DELETE", "/v1/notes/{note}", DeleteNote, nil, (*exchange).deleteNote},
	{"GET", "/v1/agents", Describe, nil, (*exchange).agentNames},
	{"GET", "/v1/deployment", Describe, nil, (*exchange).deployment},
	{"GET", "/metrics", ReadMetrics, nil, (*exchange).metrics},

	{"GET", "/v1/followers", ReadFollowers, nil, forOperators((*exchange).followers)},
	{"DELETE", "/v1/followers/{follower}", ManageFollowers, nil, forOperators((*exchange).removeFollower)},
	{"GET", "/v1/followers/{follower}/parked", ReadFollowers, nil, forOperators((*exchange).parked)},
	{"POST", "/v1/followers/{follower}/replay", ManageFollowers, nil, forOperators((*exchange).replay)},
	{"POST", "/v1/followers/{follower}/parked/{event}/replay", ManageFollowers, nil, forOperators((*exchange).replay)},

	{"GET", healthPath, "", nil, (*exchange).health},
	{"GET", "/openapi.json", "", nil, (*exchange).openAPIJSON},
	{"GET", "/openapi.yaml", "", nil, (*exchange).openAPIYAML},
	{"GET", "/assets/{file}", "", nil, (*exchange).asset},
	{"GET", "/", "", nil, (*exchange).console},
}

func bodyOf[T any]() any { return new(T) }
