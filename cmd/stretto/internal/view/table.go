package view

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/internal/schema"
)

// JSON prints v on one line.
func JSON(w io.Writer, v any) error {
	data, err := schema.Marshal(v)
	if err == nil {
		_, err = fmt.Fprintln(w, screen.JSON(data))
	}
	return err
}

// Table prints rows in columns. The header's names are separated by commas,
// and an empty header is left out.
func Table(w io.Writer, header string, rows [][]any) error {
	var lines [][]string
	if header != "" {
		lines = append(lines, strings.Split(header, ","))
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, v := range row {
			cells[i] = cmp.Or(screen.OneLine(cell(v)), "-")
		}
		lines = append(lines, cells)
	}
	widths := map[int]int{} // text/tabwriter would count a wide character as one column
	for _, cells := range lines {
		for i, s := range cells {
			widths[i] = max(widths[i], ansi.StringWidth(s))
		}
	}
	var b bytes.Buffer
	for _, cells := range lines {
		for i, s := range cells[:len(cells)-1] {
			cells[i] += strings.Repeat(" ", widths[i]-ansi.StringWidth(s))
		}
		fmt.Fprintln(&b, strings.Join(cells, "  "))
	}
	_, err := b.WriteTo(w)
	return err
}

func cell(v any) string {
	switch v := v.(type) {
	case time.Time:
		if v.IsZero() {
			return ""
		}
		return v.Local().Format(time.DateTime)
	case stretto.Scope:
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(v)) {
			pairs = append(pairs, name+"="+v[name])
		}
		return strings.Join(pairs, ",")
	}
	return fmt.Sprint(v)
}

// Tasks prints a table of tasks.
func Tasks(w io.Writer, tasks []stretto.Task) error {
	var rows [][]any
	for _, t := range tasks {
		rows = append(rows, []any{t.ID, TaskState(t.State, t.Outcome), t.Agent, t.Tool, t.Label, t.Updated, worked(t), WithUnknown("", t.UnknownCalls)})
	}
	return Table(w, "TASK,STATE,AGENT,TOOL,LABEL,UPDATED,WORKED,NOTE", rows)
}

// Task prints one task with its result.
func Task(w io.Writer, t stretto.Task) error {
	rows := [][]any{{"Task", t.ID}, {"State", TaskState(t.State, t.Outcome)}, {"Agent", t.Agent}, {"Tool", t.Tool}, {"Label", t.Label},
		{"Outcome", WithUnknown(string(t.Outcome), t.UnknownCalls)}, {"Worked", worked(t)}, {"Workflow", t.Workflow}, {"Created", t.Created}, {"Updated", t.Updated}}
	err := Table(w, "", slices.DeleteFunc(rows, func(row []any) bool { return row[1] == "" }))
	if t.Error != "" {
		fmt.Fprint(w, "\nError: ")
		Text(w, t.Error)
	}
	if t.Result != "" {
		fmt.Fprintln(w)
		Text(w, t.Result)
	}
	return err
}

func worked(t stretto.Task) string { return Duration(time.Duration(t.WorkedMS) * time.Millisecond) }

// WithUnknown adds to a status how many writes may or may not have taken effect.
func WithUnknown(status string, calls int) string {
	if calls == 0 || status == string(stretto.OutcomeUnknown) {
		return status
	}
	return strings.TrimPrefix(fmt.Sprintf("%s; unknown writes: %d", status, calls), "; ")
}

// Call prints one call with all of its arguments and its result.
func Call(w io.Writer, c stretto.CallRecord) error {
	rows := [][]any{{"Call", c.ID}, {"Tool", c.Tool}, {"Outcome", cmp.Or(string(c.Outcome), "none yet")}, {"Turn", c.Turn}, {"Step", c.Step},
		{"Sender", c.Sender}, {"Task", c.Task}, {"Attempts", c.Attempts}, {"Started", c.Started}, {"Finished", c.Finished}}
	err := Table(w, "", slices.DeleteFunc(rows, func(row []any) bool { return cell(row[1]) == "" }))
	fmt.Fprintln(w, "\nArguments:")
	PrintReadable(w, c.Arguments)
	if c.Result != "" {
		fmt.Fprintln(w, "\nResult:")
		Text(w, c.Result)
	}
	return err
}

// Conversation prints a conversation's state and the calls that wait for someone.
func Conversation(w io.Writer, c stretto.Conversation) error {
	err := Table(w, "", [][]any{{"Conversation", c.ID}, {"Title", c.Title}, {"Agent", c.Agent}, {"State", c.State}, {"Last turn", WithUnknown(string(c.Status), c.UnknownCalls)},
		{"Scope", c.Scope}, {"Turns", c.Turns}, {"Queued", c.Queued}, {"Live tasks", c.Tasks}, {"Focus", c.Focus}, {"Tokens", c.Usage.Total()},
		{"Workflow", c.Workflow}, {"Created", c.Created}, {"Updated", c.Updated}})
	for _, k := range c.Approvals {
		fmt.Fprintf(w, "\n%s %s needs approval\n", k.Call, screen.OneLine(k.Tool))
		PrintReadable(w, k.Arguments)
	}
	for _, k := range c.Results {
		fmt.Fprintf(w, "\n%s %s needs a result\n", k.Call, screen.OneLine(k.Tool))
		PrintReadable(w, k.Arguments)
	}
	return err
}

// PrintReadable prints the lines of [Readable].
func PrintReadable(w io.Writer, arguments json.RawMessage) {
	for _, line := range Readable(arguments) {
		fmt.Fprintln(w, line.Text)
	}
}

// Transcript prints messages. A call that moved to the background is given
// its task's state, in place of what the model was told at the time.
func Transcript(w io.Writer, messages []stretto.Message, tasks []stretto.Task) {
	byCall := map[string]stretto.Task{}
	for _, t := range tasks {
		if !strings.Contains(t.ID, ".") {
			byCall[t.Call] = t
		}
	}
	for _, m := range messages {
		if m.Role == stretto.RoleUser && m.Turn != 0 { // fork and rewind take its number
			fmt.Fprintf(w, "\n%s, turn %d:\n", strings.TrimSpace("user "+screen.OneLine(m.Sender)), m.Turn)
		} else {
			fmt.Fprintf(w, "\n%s:\n", screen.OneLine(string(m.Role)))
		}
		for _, p := range m.Parts {
			if t, ok := byCall[p.Call]; ok && p.Outcome == stretto.OutcomeRunning {
				p = stretto.Part{Type: stretto.PartText, Text: fmt.Sprintf("%s %s continued as task %s: %s", p.Call, p.Tool, t.ID, TaskState(t.State, t.Outcome))}
			}
			Text(w, strings.ReplaceAll("\n"+strings.TrimSpace(part(p)), "\n", "\n  ")[1:])
		}
	}
}

func part(p stretto.Part) string {
	switch p.Type {
	case stretto.PartText:
		return p.Text
	case stretto.PartCall:
		return fmt.Sprintf("→ %s %s %s", p.Call, p.Tool, Arguments(p.Arguments))
	case stretto.PartResult:
		return fmt.Sprintf("%s %s %s: %s", cmp.Or(p.Task, p.Call), p.Tool, p.Outcome, screen.Clip(screen.OneLine(p.Text), 200))
	case stretto.PartMedia:
		return fmt.Sprintf("[%s, %d bytes] %s", p.MediaType, len(p.Data), p.Name)
	}
	return ""
}

// Text prints a model's or a tool's words, ending in one newline.
func Text(w io.Writer, s string) {
	if s = strings.TrimRight(screen.Clean(s), "\n "); s != "" {
		fmt.Fprintln(w, s)
	}
}
