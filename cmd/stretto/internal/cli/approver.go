package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// approvalCommands are those of run and chat, by the single words that stand for them.
var approvalCommands = map[string]string{
	"y": "/approve", "yes": "/approve", "a": "/always", "always": "/always", "e": "/edit", "edit": "/edit", "n": "/deny", "no": "/deny",
}

var (
	callID = regexp.MustCompile(`^(t\d+\.)*c\d+$`)
	assent = regexp.MustCompile(`(?i)^(y|yes|yeah|yep|ok|okay|sure|approved?)([\s,.!]|$)`)
)

// asking reports whether a call waits for approval.
func (g *guest) asking() bool { return len(g.progress.Approvals()) > 0 }

func (g *guest) approvalPrompt() string {
	ask := g.progress.Approvals()[0]
	return fmt.Sprintf("Approve %s %s? y/n/a/e > ", ask.Call, screen.OneLine(ask.Tool))
}

// answer takes a line that was typed at an approval, and is no command. Words deny, as the reason.
func (g *guest) answer(ctx context.Context, line string) error {
	if command, ok := approvalCommands[strings.ToLower(line)]; ok {
		return g.decide(ctx, command, "")
	}
	if assent.MatchString(line) { // "yes, but…" must neither run the call nor deny it
		return errors.New("nothing was decided: y alone approves, and /deny REASON denies")
	}
	if word, reason := firstWord(line); word == "n" {
		line = reason
	}
	return g.decide(ctx, "/deny", g.progress.Approvals()[0].Call+" "+line)
}

// decide carries out one of approvalCommands, on the call that words start by naming, or else the oldest.
func (g *guest) decide(ctx context.Context, command, words string) error {
	asks := g.progress.Approvals()
	if len(asks) == 0 {
		return errors.New("no call is waiting for approval")
	}
	ask, approve := asks[0], command == "/approve" || command == "/always"
	call, rest := firstWord(words)
	if i := slices.IndexFunc(asks, func(e stretto.Event) bool { return e.Call == call }); i >= 0 {
		ask, words = asks[i], rest
	} else if callID.MatchString(call) || approve && call != "" { // a mistyped id must not decide another call
		return fmt.Errorf("%s is not waiting for approval", text.Clip(call, 40))
	}
	if command == "/edit" {
		return g.edit(ask, words)
	}
	d := client.Decision{Approve: approve, Remember: command == "/always", By: userName(), Reason: strings.TrimSpace(words)}
	if approve && ask.Original != nil {
		d.Arguments = string(ask.Arguments)
	}
	err := g.Decide(ctx, g.conversation, ask.Call, d)
	if err == nil {
		g.progress.Decided(ask.Call)
	}
	return err
}

// edit takes a JSON object or NAME=VALUE, and asks again. Given only a NAME, or nothing, it offers what there is for editing.
func (g *guest) edit(ask stretto.Event, words string) error {
	arguments := map[string]json.RawMessage{}
	whole := strings.HasPrefix(words, "{")
	source := ask.Arguments
	if whole {
		source = json.RawMessage(words)
	}
	if err := json.Unmarshal(source, &arguments); err != nil {
		return fmt.Errorf("the arguments are not a JSON object: %w", err)
	}
	if !whole {
		name, value, given := strings.Cut(words, "=")
		name = strings.TrimSpace(name)
		current, known := arguments[name]
		if !known && name != "" {
			return fmt.Errorf("%s has no argument %q; to add one, give all of them as JSON", ask.Call, text.Clip(name, 40))
		}
		if !given || name == "" {
			return g.offer(ask, name, current)
		}
		if arguments[name] = json.RawMessage(value); current[0] == '"' {
			arguments[name], _ = schema.Marshal(value) // a string always can be
		}
		var err error
		if source, err = schema.Marshal(arguments); err != nil {
			return fmt.Errorf("%s takes JSON, such as %s", name, text.Clip(view.Arguments(current), 40))
		}
	}
	g.progress.Amend(ask.Call, source)
	return nil
}

// offer puts the command that changes one argument, or all, on the input line.
func (g *guest) offer(ask stretto.Event, name string, current json.RawMessage) error {
	if !g.app.keyboard.Interactive() {
		return errors.New("/edit needs NAME=VALUE, or all the arguments as JSON")
	}
	value := view.Arguments(current)
	if strings.HasPrefix(value, `"`) {
		_ = json.Unmarshal(current, &value) // it is a string
	}
	words := name + "=" + value
	if name == "" || words != screen.Clean(words) { // the line would lose a character
		words = view.Arguments(ask.Arguments)
	}
	g.app.keyboard.Fill("/edit " + ask.Call + " " + words)
	return nil
}

// firstWord keeps the space at the end of the rest, which may be part of a value.
func firstWord(s string) (word, rest string) {
	s = strings.TrimLeftFunc(s, unicode.IsSpace)
	if i := strings.IndexFunc(s, unicode.IsSpace); i >= 0 {
		return s[:i], strings.TrimLeftFunc(s[i:], unicode.IsSpace)
	}
	return s, ""
}
