package prompts

// CopiedTask answers a use of a task's id from a forked or imported transcript.
const CopiedTask = "task %s belongs to the conversation that this one was copied from. It does not run here, and cannot be read, " +
	"continued or waited for; whatever it has reported is in the messages above"

// TasksLeftBehind tells of the tasks that a copied transcript names, up to the last.
func TasksLeftBehind(last string) string {
	return "This conversation is a copy of another. The tasks named above, up to " + last + ", do not run here. " +
		"One that has not reported above never will, and may have taken effect there."
}
