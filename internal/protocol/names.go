// Package protocol holds what workflows, activities, the store and the client
// say to each other. All of it is recorded in workflow histories: add fields,
// but never rename one or change its meaning.
package protocol

import (
	"fmt"
	"strconv"
	"strings"
)

// Workflow types.
const (
	WorkflowConversation   = "stretto.Conversation"
	WorkflowTurn           = "stretto.Turn"
	WorkflowSubagent       = "stretto.Subagent"
	WorkflowBackgroundTool = "stretto.BackgroundTool"
	WorkflowRun            = "stretto.Run"
	WorkflowSend           = "stretto.Send"
	WorkflowReflection     = "stretto.Reflection"
)

// Activities that need an agent's definition.
const (
	ActivityModel   = "stretto.Model"
	ActivityTool    = "stretto.Tool"
	ActivityReflect = "stretto.Reflect"
)

// Local activities, which need only the store.
const (
	ActivityLook               = "stretto.Look"
	ActivityAccept             = "stretto.Accept"
	ActivityAdmit              = "stretto.Admit"
	ActivitySalvage            = "stretto.Settle"
	ActivityCloseTurn          = "stretto.CloseTurn"
	ActivityDisplaced          = "stretto.Displaced"
	ActivityOffload            = "stretto.Offload"
	ActivityAdopt              = "stretto.Adopt"
	ActivityCancelCall         = "stretto.CancelCall"
	ActivityCancelConversation = "stretto.CancelConversation"
	ActivityWake               = "stretto.Wake"
	ActivityAnswer             = "stretto.Answer"
)

// Signals and queries.
const (
	SignalWake  = "wake"
	SignalSeal  = "seal"
	QueryStatus = "status"
)

// Search attributes, all keywords.
const (
	AttributeAgent        = "StrettoAgent"
	AttributeConversation = "StrettoConversation"
	AttributeState        = "StrettoState"
)

// Types of application error.
const (
	ErrorWrongStore = "stretto.WrongStore"
	ErrorGone       = "stretto.Gone" // the conversation was deleted
	ErrorRefused    = "stretto.Refused"
	ErrorElsewhere  = "stretto.Elsewhere" // this worker leaves the work to another
	ErrorTurn       = "stretto.TurnFailed"
)

// DefaultTaskQueue is used where none is named.
const DefaultTaskQueue = "stretto"

const idPrefix = "stretto/"

const (
	// SchedulePrefix starts the id in Temporal of a schedule that a client has created.
	SchedulePrefix = "stretto-schedule/"
	// StrayNote starts the note on a schedule that was paused for having lost its conversation.
	StrayNote = "Paused by Stretto: "
)

// ConversationWorkflow is the id of a Conversation or Subagent workflow.
func ConversationWorkflow(conversation string) string { return idPrefix + conversation }

// TurnWorkflow is the id of a Turn workflow.
func TurnWorkflow(conversation string, turn int) string {
	return fmt.Sprintf("%s%s/turn/%d", idPrefix, conversation, turn)
}

// CallWorkflow is the id of a BackgroundTool workflow.
func CallWorkflow(conversation string, call int) string {
	return idPrefix + conversation + "/call/" + CallID(call)
}

// ReflectionWorkflow is the id of the Reflection on a transcript of that length.
func ReflectionWorkflow(conversation string, messages int) string {
	return fmt.Sprintf("%s%s/reflection/%d", idPrefix, conversation, messages)
}

// RootOfWorkflow returns the root conversation that a workflow id belongs to.
func RootOfWorkflow(id string) (string, bool) {
	rest, ok := strings.CutPrefix(id, idPrefix)
	return Root(rest), ok
}

// ParseWorkflow undoes TurnWorkflow or CallWorkflow. The number that does not apply is 0.
func ParseWorkflow(id string) (conversation string, turn, call int) {
	id = strings.TrimPrefix(id, idPrefix)
	if conversation, n, ok := strings.Cut(id, "/turn/"); ok {
		return conversation, Number("", n), 0
	}
	conversation, n, _ := strings.Cut(id, "/call/")
	return conversation, 0, Number("c", n)
}

// CallID is how users and models name a call.
func CallID(n int) string { return "c" + strconv.Itoa(n) }

// TaskID is how users and models name a task.
func TaskID(n int) string { return "t" + strconv.Itoa(n) }

// Number parses a CallID or a TaskID, given its letter. It returns 0 for anything else.
func Number(letter, id string) int {
	n, err := strconv.ParseInt(strings.TrimPrefix(id, letter), 10, 32)
	if err != nil || n < 1 || id != letter+strconv.FormatInt(n, 10) {
		return 0
	}
	return int(n)
}

// Child is the id of a subagent's conversation. Users' ids have no slash.
func Child(conversation string, task int) string { return conversation + "/" + TaskID(task) }

// Root is the conversation at the top of the tree.
func Root(conversation string) string {
	root, _, _ := strings.Cut(conversation, "/")
	return root
}

// Parent splits a subagent's conversation id. The task is 0 for a root.
func Parent(conversation string) (parent string, task int) {
	i := strings.LastIndexByte(conversation, '/')
	if i < 0 {
		return "", 0
	}
	return conversation[:i], Number("t", conversation[i+1:])
}

// Resolve follows a path such as "t1.t2.c3" down from a conversation, and
// returns the conversation that owns its last element, and that element.
func Resolve(conversation, path string) (owner, last string) {
	i := strings.LastIndexByte(path, '.')
	if i < 0 {
		return conversation, path
	}
	return conversation + "/" + strings.ReplaceAll(path[:i], ".", "/"), path[i+1:]
}

// Path is a descendant's task path as seen from an ancestor: "t1.t2", or "" from itself.
func Path(ancestor, descendant string) string {
	return strings.ReplaceAll(strings.TrimPrefix(descendant[len(ancestor):], "/"), "/", ".")
}
