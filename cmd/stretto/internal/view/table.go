package view

import (
	"bytes"
	"cmp"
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
		rows = append(rows, []any{t.ID, t.State, t.Agent, t.Tool, t.Label, t.Updated})
	}
	return Table(w, "TASK,STATE,AGENT,TOOL,LABEL,UPDATED", rows)
}

// Task prints one task with its result.
func Task(w io.Writer, t stretto.Task) error {
	rows := [][]any{{"Task", t.ID}, {"State", t.State}, {"Agent", t.Agent}, {"Tool", t.Tool}, {"Label", t.Label},
		{"Outcome", string(t.Outcome)}, {"Error", t.Error}, {"Workflow", t.Workflow}, {"Created", t.Created}, {"Updated", t.Updated}}
	err := Table(w, "", slices.DeleteFunc(rows, func(row []any) bool { return row[1] == "" }))
	if t.Result != "" {
		fmt.Fprintln(w)
		Text(w, t.Result)
	}
	return err
}

// Conversation prints a conversation's state and the calls that wait for someone.
func Conversation(w io.Writer, c stretto.Conversation) error {
	err := Table(w, "", [][]any{{"Conversation", c.ID}, {"Agent", c.Agent}, {"State", c.State}, {"Scope", c.Scope},
		{"Turns", c.Turns}, {"Queued", c.Queued}, {"Live tasks", c.Tasks}, {"Focus", c.Focus}, {"Tokens", c.Usage.Total()},
		{"Workflow", c.Workflow}, {"Created", c.Created}, {"Updated", c.Updated}})
	for _, k := range c.Approvals {
		fmt.Fprintf(w, "\n%s %s needs approval: %s\n", k.Call, screen.OneLine(k.Tool), Arguments(k.Arguments))
	}
	for _, k := range c.Results {
		fmt.Fprintf(w, "\n%s %s needs a result: %s\n", k.Call, screen.OneLine(k.Tool), Arguments(k.Arguments))
	}
	return err
}

// Message prints one entry of a transcript.
func Message(w io.Writer, m stretto.Message) {
	fmt.Fprintf(w, "\n%s:\n", m.Role)
	for _, p := range m.Parts {
		var s string
		switch p.Type {
		case stretto.PartText:
			s = p.Text
		case stretto.PartCall:
			s = fmt.Sprintf("→ %s %s %s", p.Call, p.Tool, Arguments(p.Arguments))
		case stretto.PartResult:
			s = fmt.Sprintf("%s %s %s: %s", cmp.Or(p.Task, p.Call), p.Tool, p.Outcome, screen.Clip(screen.OneLine(p.Text), 200))
		case stretto.PartMedia:
			s = fmt.Sprintf("[%s, %d bytes] %s", p.MediaType, len(p.Data), p.Name)
		}
		Text(w, strings.ReplaceAll("\n"+strings.TrimSpace(s), "\n", "\n  ")[1:])
	}
}

// Text prints a model's or a tool's words, ending in one newline.
func Text(w io.Writer, s string) {
	if s = strings.TrimRight(screen.Clean(s), "\n "); s != "" {
		fmt.Fprintln(w, s)
	}
}
