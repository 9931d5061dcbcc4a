package channel

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/text"
)

const maxShownArguments = 8 << 10

// ticket is what a pair of buttons stands for. Their data names only the ticket, so
// an old button cannot decide on a call of the same number in a later conversation.
type ticket struct {
	Conversation string `json:"conversation"`
	Log          string `json:"log"` // the id may have changed hands as the ticket was issued
	Call         string `json:"call"`
}

func ticketName(id string) string { return "ticket " + id }

func (c *core) issueTicket(ctx context.Context, b follow.Batch, e stretto.Event) error {
	err := c.db.Put(ctx, ticketName(digest(b.Log, e.Call)), 0, b.Conversation, ticket{b.Conversation, b.Log, e.Call})
	if errors.Is(err, stretto.ErrConflict) { // it has been issued before
		return nil
	}
	return err
}

func buttons(ticket string) []Button {
	if ticket == "" {
		return nil
	}
	return []Button{{Label: "Approve", Data: "approve:" + ticket}, {Label: "Deny", Data: "deny:" + ticket, Danger: true}}
}

func (in *inbox) Press(ctx context.Context, user, data string) string {
	const over = "This is no longer waiting for a decision."
	if !listed(in.Approvers, user) {
		return "You may not decide on this."
	}
	verdict, id, _ := strings.Cut(data, ":")
	if verdict != "approve" && verdict != "deny" || !plainID.MatchString(id) {
		return over
	}
	var t ticket
	version, err := in.db.Get(ctx, ticketName(id), &t)
	if err == nil && version > 0 {
		err = in.db.RequireLog(ctx, t.Conversation, t.Log)
	}
	if err == nil && version > 0 {
		err = in.Client.Decide(ctx, t.Conversation, t.Call, client.Decision{Approve: verdict == "approve", By: in.sender(user)})
	}
	switch {
	case err == nil && version == 0, errors.Is(err, stretto.ErrNotFound), errors.Is(err, stretto.ErrConflict):
		return over
	case err != nil:
		in.warn(ctx, "cannot record a decision", err)
		return "That could not be recorded. Please try again."
	case verdict == "approve":
		return "Approved."
	}
	return "Denied."
}

// question shows a call as it will run. Characters that could hide or reorder others are spelt out.
func question(e stretto.Event) string {
	var indented bytes.Buffer
	if len(e.Arguments) > maxShownArguments || json.Indent(&indented, e.Arguments, "", "  ") != nil || indented.Len() > maxShownArguments {
		indented = *bytes.NewBuffer(e.Arguments)
	}
	var b strings.Builder
	fmt.Fprintf(&b, "**Approval needed:** %s", literal(e.Tool))
	if e.Task != "" {
		fmt.Fprintf(&b, ", for task %s", e.Task)
	}
	b.WriteString("\n```json\n")
	for _, r := range text.Head(indented.String(), maxShownArguments) {
		if r == '\n' || unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, `\u%04x`, r)
		}
	}
	b.WriteString("\n```\n")
	if more := indented.Len() - maxShownArguments; more > 0 {
		fmt.Fprintf(&b, "**%d more bytes are not shown.** The console has them all.\n", more)
	}
	return b.String()
}

// decision is what takes the place of an approval's buttons.
func decision(e stretto.Event) string {
	outcome := "Denied"
	switch {
	case e.Type != stretto.EventApprovalDecided || e.By == "cancel":
		return "Cancelled."
	case e.By == "expiry":
		return "Expired."
	case e.Approved != nil && *e.Approved && e.Original != nil:
		outcome = "Approved, with other arguments,"
	case e.Approved != nil && *e.Approved:
		outcome = "Approved"
	}
	if e.By == "" {
		return strings.TrimSuffix(outcome, ",") + "."
	}
	return outcome + " by " + literal(text.Clip(e.By, 100)) + "."
}
