package prompts

// What a model's adapter puts where a vendor takes no gap, or not what is there.
const (
	NoMessage   = "(no message)"
	EmptyResult = "(no output)"
	NoResult    = "No result was recorded for this call."
	Continue    = "Continue."
	HaveResults = "I have the results."
	RemovedTool = "No longer available."

	StrayResult     = "Output of the tool %s:\n%s"
	ResultContinued = "Output of the tool %s (call %s), continued:"
	UnreadableMedia = "(An attachment of type %q and %d bytes was left out: this model cannot read it.)"
)
