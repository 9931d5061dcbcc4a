package e2e

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/channel"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/follow"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/chats"
	"github.com/stretto/stretto/worker"
)

// chatRig is a rig with a bot that hears Ann and Bob, and whose approvals are Ann's.
type chatRig struct {
	*rig
	*chats.Service
	model *st.Server
	paid  *atomic.Int32
	slow  *blocker
	// answerer is the channel's agent, if not the default.
	answerer string
	// replies are what the model does for a message that ends with the key. To any other it answers "re: …".
	replies map[string]st.Reply
}

func onEachPlatform(t *testing.T, test func(*chatRig)) {
	t.Parallel()
	for _, name := range chats.Platforms {
		t.Run(name, func(t *testing.T) { test(newChatRig(t, name)) })
	}
}

func newChatRig(t *testing.T, platform string) *chatRig {
	return &chatRig{rig: newRig(t), Service: chats.Start(t, platform), slow: newBlocker(), replies: map[string]st.Reply{}}
}

func (c *chatRig) follower(name, url, token string) follow.Follower {
	platform, err := chats.Adapter(name, url, token)
	require.NoError(c, err)
	f, err := channel.New(platform, channel.Options{
		Name:   name + "-" + c.id, // since the tests share a namespace
		Agent:  c.answerer,
		Client: c.client, Store: c.store, Allow: []string{c.Ann, c.Bob}, Approvers: []string{c.Ann}, Pace: 150 * time.Millisecond, Logger: c.logger,
	})
	require.NoError(c, err)
	return f
}

// run starts a worker, with the rig's channel unless it is given others.
func (c *chatRig) run(followers ...follow.Follower) {
	if len(followers) == 0 {
		followers = append(followers, c.follower(c.Name, c.URL, chats.Token))
	}
	var pay stretto.Tool
	pay, c.paid = counter("pay", stretto.ToolOptions{Approval: stretto.Always})
	build := tool("build", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: 50 * time.Millisecond}, func(ctx context.Context, _ args) (string, error) {
		stretto.CallFrom(ctx).Progress("halfway")
		return "built", c.slow.release.wait(ctx)
	})
	var a stretto.Agent
	a, c.model = c.agent(func(q st.Request) st.Reply {
		if results := q.Results(); len(results) > 0 {
			return say("result " + string(results[0].Outcome))
		}
		for key, reply := range c.replies {
			if strings.HasSuffix(q.LastUserText(), key) {
				return reply
			}
		}
		if strings.Contains(q.LastUserText(), `"task"`) {
			return say("noted")
		}
		return echo(q)
	}, pay, build)
	scout, _ := c.script(func(q st.Request) st.Reply { return say("scouted " + q.LastUserText()) })
	a.Subagents = []string{"scout"}
	c.startWith(worker.Options{Agents: []stretto.Agent{a, {Name: "scout", Model: scout}}, Followers: followers}, sdkworker.Options{}, nil)
}

func (c *chatRig) tell(text string) { c.Say(chats.Said{User: c.Ann, At: c.Direct, Text: text}) }

// see waits for a message that matches. Discord's escapes are left out of the comparison.
func (c *chatRig) see(at channel.Place, pattern string) (found chats.Shown) {
	c.Helper()
	for re := regexp.MustCompile(pattern); ; time.Sleep(50 * time.Millisecond) {
		shown := c.Shown(at)
		if i := slices.IndexFunc(shown, func(m chats.Shown) bool { return re.MatchString(strings.ReplaceAll(m.Text, `\`, "")) }); i >= 0 {
			return shown[i]
		}
		require.NoError(c, c.ctx.Err(), "waiting for %s among %+v", pattern, shown)
	}
}

func (c *chatRig) press(user string, on chats.Shown, button int) (toast string) {
	c.Helper()
	before := len(c.Toasts())
	c.Press(user, on, button)
	c.eventually("a press is answered", func() bool { return len(c.Toasts()) > before })
	return c.Toasts()[before]
}

func (c *chatRig) conversationAt(at channel.Place) string {
	return strings.TrimSuffix(c.Name+"-"+c.id+":"+at.Chat+":"+at.Thread, ":")
}

func TestAChatIsAConversationAndAGroupMustMentionTheBot(t *testing.T) {
	onEachPlatform(t, func(c *chatRig) {
		c.run()
		c.tell("hello")
		c.see(c.Direct, "^re: hello$")
		ann := c.Name + ":" + c.Ann
		direct, err := c.client.Conversation(c.ctx, c.conversationAt(c.Direct))
		require.NoError(c, err)
		assert.Equal(c, stretto.Scope{"channel": c.Name + "-" + c.id, "platform": c.Name, "chat": c.Direct.Chat, "sender": ann}, direct.Scope)

		c.Say(chats.Said{User: c.Bob, At: c.Group, Text: "among ourselves"})
		c.Say(chats.Said{User: c.Eve, At: c.Group, Text: "a stranger", Mention: true})
		at := c.Say(chats.Said{User: c.Bob, At: c.Group, Text: "one", Mention: true})
		c.Say(chats.Said{User: c.Ann, At: at, Text: "two", Mention: true})
		c.see(at, "two")
		assert.Equal(c, []string{"re: Bob: one", "re: Ann: two"}, c.Texts(at))
		transcript, err := c.client.Transcript(c.ctx, c.conversationAt(at), client.Page{})
		require.NoError(c, err)
		require.Len(c, transcript.Messages, 4)
		assert.Equal(c, ann, transcript.Messages[2].Sender)
		all, err := c.client.Conversations(c.ctx, client.Filter{}, client.Page{})
		require.NoError(c, err)
		assert.Len(c, all.Conversations, 2)

		for name, data := range map[string]string{"dot.png": "\x89PNG\r\n\x1a\nimage", "paper.pdf": "%PDF-1.7 paper"} {
			c.Say(chats.Said{User: c.Ann, At: c.Direct, Text: "read " + name, FileName: name, File: []byte(data)})
			c.see(c.Direct, "re: read "+name)
			messages := last(c.model).Messages
			assert.True(c, slices.ContainsFunc(messages[len(messages)-1].Parts, func(p stretto.Part) bool { return string(p.Data) == data }), name)
		}
		c.Say(chats.Said{User: c.Ann, At: c.Direct, Text: "and this", FileName: "notes.png", File: []byte("no image")})
		c.see(c.Direct, "notes.png was left out: only images and PDFs")
		c.eventually("all is confirmed", func() bool { return c.Unconfirmed() == 0 })
	})
}

func TestAChatsAnswerIsStreamedSplitAndPingsNobody(t *testing.T) {
	onEachPlatform(t, func(c *chatRig) {
		var code []string
		for i := range 300 {
			code = append(code, fmt.Sprintf("    line(%d) // a < b", i))
		}
		more := newBarrier()
		c.replies["write"] = st.Reply{
			st.Text("First **words**"), st.Wait(more.ch),
			st.Text(" for @everyone <!channel> <@U1> [x](!here)\n\n```go\n" + strings.Join(code, "\n") + "\n```\nThe end."),
		}
		c.run()
		c.tell("write")
		draft := c.see(c.Direct, `^First (\*words\*|\*\*words\*\*|<b>words</b>)$`)
		c.eventually("it is seen typing", func() bool { return c.Count(chats.Typing) > 0 })
		more.open()
		c.see(c.Direct, "The end")

		shown := c.Shown(c.Direct)
		require.Greater(c, len(shown), 1)
		assert.Equal(c, draft.ID, shown[0].ID)
		assert.NotContains(c, shown[0].Text, "@everyone")
		var lines []string
		for _, m := range shown {
			for _, block := range regexp.MustCompile("(?s)(?:```(?:go)?\n|<pre><code[^>]*>)(.*?)(?:\n```|</code></pre>)").FindAllStringSubmatch(m.Text, -1) {
				lines = append(lines, strings.Split(strings.ReplaceAll(block[1], "&lt;", "<"), "\n")...)
			}
		}
		assert.Equal(c, code, lines)
	})
}

func TestInAChatOnlyAnApproverCanPressAndOnlyOnce(t *testing.T) {
	onEachPlatform(t, func(c *chatRig) {
		c.replies["pay"] = st.Reply{st.Call("pay", args{Key: "rent\u202e"})}
		c.run()
		at := c.Say(chats.Said{User: c.Bob, At: c.Group, Text: "pay", Mention: true})
		card := c.see(at, `(?s)Approval needed.*pay.*"rentu202e"`)
		require.Len(c, card.Buttons, 2)
		assert.Equal(c, "You may not decide on this.", c.press(c.Bob, card, 0))
		assert.Equal(c, "You may not decide on this.", c.press(c.Eve, card, 0))
		assert.Zero(c, c.paid.Load())
		assert.Equal(c, "Approved.", c.press(c.Ann, card, 0))
		decided := c.see(at, "Approved by "+c.Name+":"+c.Ann)
		assert.Equal(c, card.ID, decided.ID)
		assert.Empty(c, decided.Buttons)
		c.see(at, "result ok")
		assert.Contains(c, c.press(c.Ann, card, 1), "no longer")

		// The next conversation's call has the same number, and an old button must not reach it.
		c.tell("pay")
		old := c.see(c.Direct, "Approval needed")
		c.tell("!new")
		assert.Empty(c, c.see(c.Direct, "Cancelled").Buttons)
		c.tell("pay")
		fresh := c.see(c.Direct, "(?s)Approval needed.*(```|</pre>)$")
		assert.Contains(c, c.press(c.Ann, old, 0), "no longer")
		assert.Equal(c, "Denied.", c.press(c.Ann, fresh, 1))
		c.see(c.Direct, "result (denied|error)")
		assert.EqualValues(c, 1, c.paid.Load())
		assert.Len(c, last(c.model).Messages, 3, "it began afresh")
	})
}

func TestASubagentIsContinuedInAChatThreadOfItsOwn(t *testing.T) {
	onEachPlatform(t, func(c *chatRig) {
		c.replies["delegate"] = st.Reply{st.Call("run_agent", object{"agent": "scout", "task": "north"})}
		c.run()
		at := c.Say(chats.Said{User: c.Ann, At: c.Group, Text: "delegate", Mention: true})
		c.see(at, "result ok")
		c.Say(chats.Said{User: c.Ann, At: at, Text: "!thread t1"})
		c.see(at, "has a thread of its own")
		require.Len(c, c.Threads(), 1)
		thread := c.Threads()[0]
		c.Say(chats.Said{User: c.Bob, At: thread, Text: "south"})
		c.see(thread, "south")
		assert.Equal(c, []string{"scouted north", "scouted Bob: south"}, c.Texts(thread)[1:])
		c.see(at, "noted")
		assert.NotContains(c, strings.Join(c.Texts(at), "\n"), "scouted")
	})
}

func TestAChannelWaitsOutARateLimitAndRepeatsNoPostThatThePlatformCanFind(t *testing.T) {
	onEachPlatform(t, func(c *chatRig) {
		c.run()
		c.Limit(chats.Post)
		c.tell("one")
		c.see(c.Direct, "re: one")
		c.Lose(chats.Post)
		c.tell("two")
		c.tell("three")
		c.see(c.Direct, "re: three")
		want := []string{"re: one", "re: two", "re: three"}
		if c.Name == "telegram" {
			want = slices.Insert(want, 1, "re: two")
		}
		assert.Equal(c, want, c.Texts(c.Direct))
		assert.Len(c, c.model.Requests(), 3)
	})
}

func TestInAChatBackgroundWorkShowsProgressIsAnnouncedAndCanBeKilled(t *testing.T) {
	c := newChatRig(t, "telegram")
	c.replies["build"] = st.Reply{st.Call("build", nil)}
	c.run()
	build := func(n int) {
		c.tell("build")
		c.see(c.Direct, fmt.Sprintf("⏳ build, as task t%d: halfway", n))
		c.eventually("its turn has ended", func() bool { return strings.Count(strings.Join(c.Texts(c.Direct), "\n"), "result ") == n })
	}
	c.tell("/tasks")
	c.see(c.Direct, "There are no tasks")
	build(1)
	c.tell("/tasks")
	c.see(c.Direct, "t1</code> build.*: running")
	c.tell("/kill t9")
	c.see(c.Direct, "there is no task t9")
	c.tell("/focus t1")
	c.see(c.Direct, "t1 is a tool call")
	c.tell("/kill t1")
	c.see(c.Direct, `Task t1 \(build\): cancelled`)

	c.see(c.Direct, "noted")
	build(2)
	c.tell("/stop@test_bot")
	c.see(c.Direct, `Task t2 \(build\): cancelled`)

	build(3)
	c.slow.release.open()
	c.see(c.Direct, `Task t3 \(build\): completed`)
	assert.NotContains(c, strings.Join(c.Texts(c.Direct), "\n"), "⏳")
}

func TestFocusSendsAChatToASubagentAndBack(t *testing.T) {
	c := newChatRig(t, "telegram")
	c.replies["delegate"] = st.Reply{st.Call("run_agent", object{"agent": "scout", "task": "north"})}
	c.run()
	for _, exchange := range [][2]string{
		{"delegate", "^result ok$"}, {"/thread t1", "a thread cannot be opened here; /focus needs none$"}, {"/focus t1", "Messages now go to task t1"},
		{"east", "^scouted east$"}, {"/unfocus", "main agent"}, {"/usr/bin", "(^re: .*/usr/bin|noted)$"},
	} {
		c.tell(exchange[0])
		c.see(c.Direct, exchange[1])
	}
	assert.Len(c, c.Texts(c.Direct), 6, "nothing else of the subagent's is shown, and its ends are not announced")
}

func TestAChatShowsOnlyWhatTheTranscriptKeeps(t *testing.T) {
	c := newChatRig(t, "discord")
	withdraw, finish := newBarrier(), newBarrier()
	c.replies["stall"] = st.Reply{st.Text("withdrawn"), st.Wait(withdraw.ch)}
	c.replies["long"] = st.Reply{st.Text("begun"), st.Wait(finish.ch), st.Text(" and ended")}
	c.replies["fail"] = st.Reply{st.Fail(http.StatusUnauthorized, "key of host internal.example")}
	c.run()
	c.tell("stall")
	c.see(c.Direct, "withdrawn")
	c.tell("!stop")
	c.eventually("the draft is taken back", func() bool { return slices.Equal(c.Texts(c.Direct), []string{"Stopped."}) })

	c.tell("long")
	c.Remove(c.see(c.Direct, "begun").ID)
	finish.open()
	c.see(c.Direct, "begun and ended")

	id := c.conversationAt(c.Direct)
	_, err := c.client.Fork(c.ctx, id, c.id+"-copy", 2)
	require.NoError(c, err)
	for _, conversation := range []string{c.id + "-copy", id} {
		turn, err := c.client.Send(c.ctx, conversation, client.Message{Text: "by the API to " + conversation})
		require.NoError(c, err)
		_, err = turn.Wait(c.ctx)
		require.NoError(c, err)
	}
	c.see(c.Direct, "by the API to discord")
	c.tell("fail")
	c.see(c.Direct, "⚠️")
	assert.NotRegexp(c, "copy|internal", strings.Join(c.Texts(c.Direct), "\n"))

	require.NoError(c, c.client.Delete(c.ctx, id))
	c.tell("anew")
	c.see(c.Direct, "re: anew")
}

func TestAChannelWithABadTokenStopsNoOther(t *testing.T) {
	c := newChatRig(t, "discord")
	other := chats.Start(t, "telegram")
	const wrong = "42:not-the-right-token"
	broken := c.follower("telegram", other.URL, wrong)
	c.run(broken, c.follower("discord", c.URL, chats.Token))
	c.tell("hello")
	c.see(c.Direct, "re: hello")
	assert.ErrorContains(c, broken.Run(c.ctx), "Unauthorized")
}

func TestTheTelegramChannelAgainstItsEmulator(t *testing.T) {
	c := newChatRig(t, "telegram")
	url := chats.Emulator(t, "telegram-test-api", `import { createRequire } from "node:module";
const { TelegramServer } = createRequire(process.cwd() + "/")("telegram-test-api/lib/telegramServer");
const server = new TelegramServer({ storeTimeout: 600 }).webServer.listen(0, "127.0.0.1", () => console.log("http://127.0.0.1:" + server.address().port))`)
	more := newBarrier()
	c.replies["pay"] = st.Reply{st.Text("I will"), st.Wait(more.ch), st.Text(" *pay*."), st.Call("pay", nil)}
	c.run(c.follower("telegram", url, chats.Token))

	ann, chat := object{"id": 101, "first_name": "Ann"}, object{"id": 101, "type": "private"}
	type message struct {
		Text   string
		Markup struct {
			Rows [][]object `json:"inline_keyboard"`
		} `json:"reply_markup"`
	}
	see := func(suffix string) (found message) {
		c.eventually("the emulator has "+suffix, func() bool {
			var history struct{ Result []struct{ Message message } }
			chats.Call(t, url+"/getUpdatesHistory", "", object{"token": chats.Token}, &history)
			return slices.ContainsFunc(history.Result, func(u struct{ Message message }) bool {
				found = u.Message
				return strings.HasSuffix(found.Text, suffix)
			})
		})
		return found
	}
	chats.Call(t, url+"/sendMessage", "", object{"botToken": chats.Token, "date": 1, "from": ann, "chat": chat, "text": "pay"}, new(any))
	see("I will")
	more.open()
	see("I will <i>pay</i>.")
	approve := see("</pre>").Markup.Rows[0][0]["callback_data"]
	chats.Call(t, url+"/sendCallback", "", object{"botToken": chats.Token, "from": ann, "message": object{"chat": chat}, "data": approve}, new(any))
	assert.Empty(t, see("Approved by telegram:101.").Markup.Rows)
	see("result ok")
	assert.EqualValues(t, 1, c.paid.Load())
}
