package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway"
	st "github.com/stretto/stretto/strettotest"
)

// The readers, as latency.mjs names them.
var frontReaders = []struct{ key, name string }{
	{"events", "token → reader of the events over HTTP"},
	{"aisdk", "token → the AI SDK's messages"},
	{"agui", "token → AG-UI's messages"},
}

// frontends has one Node process take turns at reading a stream with each client, and with none.
func frontends(flags *flag.FlagSet) measure {
	tokens := flags.Int("tokens", 200, "tokens in a repeat")
	rate := flags.Int("rate", 50, "tokens per second")
	node := flags.String("node", "node", "the `file` of Node 22 or later")
	script := flags.String("script", "tests/node/frontends/latency.mjs", "the `file` that reads; it needs npm ci in tests/node")
	return func(ctx context.Context, r *run) error {
		g, err := newRig(ctx, r.store)
		if err != nil {
			return err
		}
		defer g.close()
		var streams sync.Map // by prompt
		model := adapter(g.serve(func(req st.Request) st.Reply {
			stream := newTimedStream(req.LastUserText(), *tokens, nil)
			streams.Store(stream.prompt, stream)
			return stream.reply(*rate, func(context.Context) {})
		}))
		if err := g.work(stretto.Limits{}, nil, stretto.Agent{Name: "frontends", Model: model}); err != nil {
			return err
		}
		api := httptest.NewServer(gateway.New(g.client, gateway.Options{}))
		defer api.Close()

		cmd := exec.CommandContext(ctx, *node, *script, api.URL, strconv.Itoa(r.repeat), strconv.Itoa(len(token)))
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return fmt.Errorf("running %s, which needs Node 22 and npm ci in tests/node: %w", *script, err)
		}
		var arrivals map[string][]float64 // by prompt, in milliseconds since 1970
		if err := json.Unmarshal(out, &arrivals); err != nil {
			return err
		}
		var times samples
		for prompt, arrived := range arrivals {
			stream, _ := streams.Load(prompt)
			if err := stream.(*timedStream).checkRead(len(arrived)); err != nil {
				return fmt.Errorf("%s: %w", prompt, err)
			}
			reader, _, _ := strings.Cut(prompt, "-")
			for i, at := range arrived {
				times.add(reader, at-ms(stream.(*timedStream).written[i].at.Load().Sub(time.Unix(0, 0))))
			}
		}
		own := r.Add(frontReaders[0].name, "ms", times.of(frontReaders[0].key)...)
		for _, reader := range frontReaders[1:] {
			r.AtMost(reader.name+", median ms after the events' reader", r.Add(reader.name, "ms", times.of(reader.key)...).Median-own.Median, 2)
		}
		r.Note("All three readers are in one Node process. A client has a token once its messages hold it.")
		return nil
	}
}
