package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/bench/internal/workload"
	st "github.com/stretto/stretto/strettotest"
)

type object = map[string]any

// liveModel resolves PROVIDER/MODEL, and finds its key, as the command does.
func liveModel(name, baseURL string) (stretto.Model, error) {
	spec := object{"agents": object{"bench": object{"model": name}}}
	if provider, _, _ := strings.Cut(name, "/"); baseURL != "" {
		spec["providers"] = object{provider: object{"base_url": baseURL}}
	}
	data, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	file, err := agentsfile.Parse("-live", data, agentsfile.Options{})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Agents[0].Model, file.CheckKeys("")
}

func serveModel(*flag.FlagSet) func(context.Context) error {
	return func(ctx context.Context) error {
		all, err := workload.Load()
		if err != nil {
			return err
		}
		server := st.NewServer(workload.Script(all))
		defer server.Close()
		server.DiscardRequests()
		for _, api := range []string{st.Anthropic, st.OpenAIChat, st.OpenAIResponses, st.Gemini} {
			fmt.Printf("%-17s %s\n", api, server.BaseURL(api))
		}
		<-ctx.Done()
		return nil
	}
}
