package screen

import (
	"bufio"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Keyboard reads lines: edited on the screen if both are a terminal, else as they come.
type Keyboard struct {
	// Inputs gives each line once Prompt has been called.
	Inputs <-chan Input

	file    *os.File
	screen  *Screen
	listen  func()
	editor  editor
	restore *term.State
}

// NewKeyboard reads nothing and leaves the terminal alone until the first prompt.
func NewKeyboard(f *os.File, s *Screen) *Keyboard {
	inputs := make(chan Input)
	k := &Keyboard{Inputs: inputs, file: f, screen: s}
	k.listen = sync.OnceFunc(func() {
		if k.Interactive() {
			go k.readKeys(inputs)
		} else {
			go k.readLines(inputs)
		}
	})
	return k
}

// Interactive reports whether a person can answer a prompt.
func (k *Keyboard) Interactive() bool { return k.screen.Interactive() && IsTerminal(k.file) }

// Prompt shows the input line. Until Hide, Ctrl-C is an [Input] and not a signal.
func (k *Keyboard) Prompt(prompt string) {
	defer k.listen()
	if !k.Interactive() {
		return
	}
	s := k.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.input == nil {
		k.restore, _ = term.MakeRaw(int(k.file.Fd())) // failing that, lines still arrive
		_, _ = io.WriteString(s.out, "\x1b[?2004h")   // so that a paste is one message
	} else if k.editor.prompt == prompt {
		return
	}
	k.editor.prompt, s.input = prompt, &k.editor
	s.draw(nil)
}

// Hide removes the input line and gives the terminal its settings back.
func (k *Keyboard) Hide() {
	s := k.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.input == nil {
		return
	}
	s.input = nil
	k.editor.show(0)
	s.draw(nil)
	_, _ = io.WriteString(s.out, "\x1b[?2004l")
	if k.restore != nil {
		_ = term.Restore(int(k.file.Fd()), k.restore)
	}
}

func (k *Keyboard) readLines(inputs chan<- Input) {
	r := bufio.NewReader(k.file)
	for {
		line, err := r.ReadString('\n')
		if line != "" {
			inputs <- Input{Text: strings.TrimRight(line, "\r\n")}
		}
		if err != nil {
			inputs <- Input{EOF: true}
			return
		}
	}
}

func (k *Keyboard) readKeys(inputs chan<- Input) {
	r := bufio.NewReader(k.file)
	for {
		key, err := readKey(r)
		if err != nil {
			inputs <- Input{EOF: true}
			return
		}
		if in, done := k.press(key, r.Buffered() == 0); done {
			inputs <- in
		}
	}
}

func (k *Keyboard) press(key string, redraw bool) (in Input, done bool) {
	s := k.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.input == nil { // what is typed between questions answers none
		return in, false
	}
	if in, done = k.editor.press(key); redraw || done {
		s.draw(nil)
	}
	return in, done
}

// readKey reads a character or an escape sequence. A terminal sends a sequence
// in one piece, which tells it from the Escape key.
func readKey(r *bufio.Reader) (string, error) {
	first, _, err := r.ReadRune()
	if err != nil || first != '\x1b' || r.Buffered() == 0 {
		return string(first), err
	}
	key := []byte{'\x1b'}
	for {
		c, err := r.ReadByte()
		key = append(key, c)
		if err != nil || len(key) == 2 && c != '[' && c != 'O' || len(key) > 2 && c >= '@' {
			return string(key), err
		}
	}
}
