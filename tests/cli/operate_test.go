//go:build unix

package cli_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

func TestTheHelpAndTheManualAgree(t *testing.T) {
	p := newProject(t, obey)
	page := func(path string) string {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(data)
	}
	reference := page("../../docs/command.md") + page("../../docs/terminal.md")
	listed := regexp.MustCompile(`(?m)^  ([a-z]+) {1,12}[A-Z]`)
	helps := map[string]string{}
	var visit func(path ...string)
	visit = func(path ...string) {
		help, name := p.ok(append(path, "--help")...), strings.Join(append([]string{"stretto"}, path...), " ")
		helps[name] = help
		assert.Regexp(t, `Examples:\n(.+\n)*.*`+name, help)
		for _, flag := range regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(help, -1) {
			assert.True(t, strings.Contains(reference, flag[1]), "the manual lacks %s of %s", flag[1], name)
		}
		for _, m := range listed.FindAllStringSubmatch(help, -1) {
			if m[1] != "help" && m[1] != "completion" && m[1] != "stretto" {
				visit(append(path[:len(path):len(path)], m[1])...)
			}
		}
	}
	visit()
	assert.Greater(t, len(helps), 30)
	assert.Regexp(t, `^stretto \S+ \(go`, p.ok("version"))

	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	quoted := regexp.MustCompile("(?m)(?:^|`|\\| )(stretto [a-z]+)( [a-z]+)?([^`|#\n]*)")
	for _, path := range append(pages, "../../README.md") {
		for _, m := range quoted.FindAllStringSubmatch(page(path), -1) {
			help := cmp.Or(helps[m[1]+m[2]], helps[m[1]])
			if m[1] == "stretto completion" || !assert.NotEmpty(t, help, "%s has: %s", path, m[0]) {
				continue
			}
			for _, flag := range regexp.MustCompile(` --[a-z-]+`).FindAllString(m[3], -1) {
				assert.True(t, strings.Contains(help, flag+" "), "%s has: %s", path, m[0])
			}
		}
	}
}

func TestConversationsAreListedSummedAndDeletedByScope(t *testing.T) {
	p := newProject(t, obey)
	assert.Empty(t, p.ok("conversations", "--json"))
	assert.NoDirExists(t, p.path(".stretto"), "looking creates nothing")
	for id, tenant := range map[string]string{"a1": "a", "a2": "a", "b1": "b"} {
		p.ok("run", "--conversation", id, "--scope", "tenant="+tenant, "hello")
	}

	offline := p.with("TEMPORAL_ADDRESS=" + deadAddress(t))
	assert.Len(t, decode[stretto.Conversation](t, offline.ok("conversations", "list", "--scope", "tenant=a", "--json")), 2)
	assert.Len(t, decode[stretto.Conversation](t, offline.ok("conversations", "--limit", "1", "--json")), 1)
	assert.Regexp(t, `(?s)settled.*user, turn 1:\n  hello\n\nassistant:\n  main heard hello`, offline.ok("conversations", "show", "b1"))
	assert.Regexp(t, `text +main heard hello`, offline.ok("log", "b1"))
	assert.EqualValues(t, 2, decode[client.UsageReport](t, offline.ok("usage", "--scope", "tenant=a", "--json"))[0].Models[0].Attempts)

	assert.Contains(t, p.ok("conversations", "delete", "--scope", "tenant=a"), "2")
	assert.Equal(t, 1, p.run("log", "a1").code)
	assert.Contains(t, p.ok("prune", "--older-than", "30d"), ": 0")
	assert.Contains(t, p.ok("prune", "--older-than", "0s", "--dry-run"), "b1")
	assert.Contains(t, p.ok("prune", "--older-than", "0s"), ": 1")
}

func TestTasksAreInspectedAndControlled(t *testing.T) {
	p := newProject(t, obey)
	s := p.serve()
	s.send("c", `call run_agent {"agent":"helper","task":"first"}`)
	s.send("c", "call build")
	p.awaitLog("c", `t2 \(build\) running`)
	assert.Regexp(t, `t1 +completed +helper.*\nt2 +running +- +build`, p.ok("tasks", "list", "c"))
	assert.Contains(t, p.ok("tasks", "info", "c", "t1"), "helper heard first")
	assert.Regexp(t, `message_accepted +first`, p.ok("tasks", "log", "c", "t1"))
	assert.Equal(t, "helper heard second\n", p.ok("tasks", "send", "c", "t1", "--wait", "second"))

	p.ok("tasks", "focus", "c", "t1")
	assert.Equal(t, "helper heard third\n", p.ok("run", "--conversation", "c", "third"))
	p.ok("tasks", "focus", "c")
	assert.Empty(t, p.conversation("c").Focus)

	assert.Equal(t, 1, p.run("tasks", "wait", "c", "t2", "--timeout", "50ms").code)
	p.ok("tasks", "kill", "c", "t2")
	r := p.run("tasks", "wait", "c", "t1", "t2", "--json")
	assert.Equal(t, 1, r.code)
	assert.Equal(t, stretto.TaskCancelled, decode[stretto.Task](t, r.stdout)[1].State)
	assert.Contains(t, p.run("tasks", "info", "c", "t9").stderr, "t9")
}

func TestCancelReachesARunInAnotherProcess(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("run", "--conversation", "c", "call pay")
	c.await("needs approval")
	p.ok("cancel", "c")
	assert.Equal(t, 1, c.wait().code)
	assert.Equal(t, 1, p.run("approve", "c", "c1").code)
}

func TestAScheduleOutlivesTheCommandThatMadeIt(t *testing.T) {
	p := newProject(t, obey)
	p.ok("schedule", "create", "daily", "--cron", "0 9 * * *", "--time-zone", "Europe/Oslo", "--paused", "morning")
	p.ok("schedule", "create", "often", "--every", "1s", "--conversation", "ticks", "tick")
	p.serve()
	p.eventually("a firing", func() bool { return strings.Contains(p.run("log", "ticks").stdout, "main heard tick") })
	p.ok("schedule", "pause", "often")
	p.ok("schedule", "resume", "daily")
	assert.Regexp(t, `daily +daily +0 9 \* \* \* Europe/Oslo +\d{4}-.*\noften +ticks +every 1s +paused`, p.ok("schedule", "list"))
	p.ok("schedule", "delete", "often")
	assert.Len(t, decode[client.Schedule](t, p.ok("schedule", "list", "--json")), 1)
	assert.Equal(t, 2, p.run("schedule", "create", "bad", "--cron", "61 * * * *", "never").code)
}

func TestRunWaitsForItsNotesWhichCanBeDeleted(t *testing.T) {
	p := newProject(t, func(r st.Request) st.Reply {
		if strings.Contains(r.LastUserText(), "Transcript") && strings.Contains(r.LastUserText(), "tea") {
			return st.Reply{st.Text(`{"add": ["Likes tea."]}`)}
		}
		return obey(r)
	})
	p.ok("run", "--agent", "diarist", "--scope", "user=1", "I like tea")
	p.ok("run", "--agent", "diarist", "--scope", "user=2", "these notes are not JSON")
	notes := decode[stretto.Note](t, p.ok("notes", "list", "--json"))
	require.Len(t, notes, 1)
	assert.Regexp(t, `diarist +user=1 +Likes tea`, p.ok("notes", "list", "--scope", "user=1"))
	p.ok("notes", "delete", notes[0].ID)
	assert.Empty(t, p.ok("notes", "list", "--json"))
}
