package screen

import (
	"bufio"
	"context"
	"io"
	"math"
	"os"
	"sync"

	uv "github.com/charmbracelet/ultraviolet"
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
	k.listen = sync.OnceFunc(func() { go k.read(inputs) })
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

// Fill replaces the text of the input line, for the user to edit.
func (k *Keyboard) Fill(text string) {
	s := k.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	k.editor.show(0)
	k.editor.insert(text)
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

func (k *Keyboard) read(inputs chan<- Input) {
	defer func() { inputs <- Input{EOF: true} }()
	if !k.Interactive() {
		lines := bufio.NewScanner(k.file)
		for lines.Buffer(nil, math.MaxInt); lines.Scan(); {
			inputs <- Input{Text: lines.Text()}
		}
		return
	}
	events := make(chan uv.Event, 256)
	go func() {
		defer close(events)
		_ = uv.NewTerminalReader(k.file, os.Getenv("TERM")).StreamEvents(context.Background(), events) // any end is the input's
	}()
	for event := range events {
		if in, done := k.press(event, len(events) == 0); done {
			inputs <- in
		}
	}
}

func (k *Keyboard) press(event uv.Event, redraw bool) (in Input, done bool) {
	s := k.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.input == nil { // what is typed between questions answers none
		return in, false
	}
	if in, done = k.editor.press(event); redraw || done {
		s.draw(nil)
	}
	return in, done
}
