package engine

import (
	"crypto/sha256"
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// ErrUnsettled is the answer to a [Resend] that has nothing against it but the work under way.
var ErrUnsettled = Errorf(stretto.ErrConflict, "the conversation has not settled; wait for it or cancel it, then send the message again")

// Resend is [Accept] in the place of a turn. The rewind and the message are one
// change, so a message that is refused drops nothing, and a repeat drops nothing more.
type Resend struct {
	Accept
	Replaces      int // or zero
	DiscardWrites bool
	Request       string
}

func (in Resend) apply(s *state, c *Conversation) (Receipt, error) {
	// A request is remembered among the messages' receipts, under a name that no sender would choose.
	name := fmt.Sprintf("\x01%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s", in.Request, in.ID, in.digest())))
	var before Receipt
	if c != nil && in.Request != "" {
		before = get[Receipt](s, Key{Kind: KindReceipt, Conv: c.Key, Name: name})
	}
	var err error
	switch {
	case in.ID == "":
		err = Errorf(stretto.ErrInvalid, "a message that is resent needs an id")
	case before.Turn != 0 && before.Task == "" && s.turn(c, before.Turn).Rewound:
		err = Errorf(stretto.ErrConflict, "this request began turn %d, which has since been replaced", before.Turn)
	case before.Turn != 0 || in.Replaces == 0:
	case c == nil:
		err = errNoConversation(in.Conversation)
	case in.Replaces < 0 || in.Replaces > c.Turns:
		err = Errorf(stretto.ErrNotFound, "conversation %q has no turn %d", c.ID, in.Replaces)
	case !s.turn(c, in.Replaces).Rewound:
		err = in.rewind(s, c)
	case get[Receipt](s, Key{Kind: KindReceipt, Conv: c.Key, Name: in.ID}).Turn <= in.Replaces: // and not by this message
		err = Errorf(stretto.ErrConflict, "turn %d has been replaced already", in.Replaces)
	}
	if err != nil {
		return Receipt{}, err
	}
	r, err := in.Accept.apply(s, c)
	if err == nil && in.Request != "" {
		s.put(Key{Kind: KindReceipt, Conv: s.conversation(in.Conversation).Key, Name: name}, new(r))
	}
	return r, err
}

// rewind looks for every other refusal first, so that nobody cancels a turn for a message that then fails.
func (in Resend) rewind(s *state, c *Conversation) error {
	if _, err := Vet(in.Accept).apply(s, c); err != nil {
		return err
	}
	busy := c.Busy
	c.Busy = false // if it was true, the command fails, and nothing is saved
	_, err := Rewind{protocol.TurnRef{Ref: in.Ref, Turn: in.Replaces - 1}, in.DiscardWrites}.apply(s, c)
	if err == nil && busy {
		return ErrUnsettled
	}
	return err
}
