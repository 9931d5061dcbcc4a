package prompts

import "strings"

// CopiedTask answers a use of a task's id from a forked or imported transcript.
const CopiedTask = "task %s belongs to the conversation that this one was copied from. It does not run here, and cannot be read, " +
	"continued or waited for; whatever it has reported is in the messages above"

// TasksLeftBehind tells of tasks that a copied transcript starts, and does not see to their end.
func TasksLeftBehind(tasks []string) string {
	return "This conversation is a copy of another. These tasks had not reported when it was made, and never will here: " +
		strings.Join(tasks, ", ") + ". They may have taken effect there."
}
