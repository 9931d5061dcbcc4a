package agentsfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/channel/webhook"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/secret"
)

type webhookSpec struct {
	source
	URL         string        `json:"url" doc:"Where to POST each event."`
	SecretEnv   string        `json:"secret_env" doc:"The environment variable that holds the signing secret, whsec_…."`
	Events      []word        `json:"events" doc:"The types of event to send. The default is all, text deltas included."`
	Scope       named[string] `json:"scope" doc:"Only conversations whose scope has all these pairs."`
	Subagents   bool          `json:"subagents" doc:"Also send the events of subagents' own logs."`
	Headers     headers       `json:"headers" doc:"Extra request headers. ${VAR} is read from the environment."`
	Timeout     time.Duration `json:"timeout" doc:"Bounds a request."`
	RetryFor    time.Duration `json:"retry_for" doc:"How long an event is tried before it is parked."`
	Concurrency int           `json:"concurrency" doc:"The most requests at once."`
}

var eventTypes = strings.Fields(`message_accepted turn_started step_started text reasoning text_discarded step_finished step_retrying
	request_adjusted tool_sealed approval_requested approval_decided result_requested tool_started tool_progress tool_finished
	task_updated compacted turn_finished rewound settled`)

// madeWebhook is a webhook, or what is wrong with its secret.
type madeWebhook struct {
	follow.Follower
	err error
}

// Webhooks returns the file's webhooks, for worker.Options.Followers. It fails if
// the secret of one was missing or malformed when the file was read.
func (f *File) Webhooks() (all []follow.Follower, err error) {
	for _, w := range f.webhooks {
		all, err = append(all, w.Follower), errors.Join(err, w.err)
	}
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (b *builder) addWebhooks() error {
	for _, e := range b.spec.Webhooks {
		opts, err := e.spec.options(e.name)
		if err != nil {
			return err
		}
		// A process that runs no webhook needs no secret, so a fault in it waits until it matters.
		secret.Variable(e.spec.SecretEnv)
		var made madeWebhook
		if opts.Secret = os.Getenv(e.spec.SecretEnv); opts.Secret == "" {
			err = fmt.Errorf("webhook %q needs its secret: set %s, as with: export %[2]s=whsec_$(openssl rand -base64 32)", e.name, e.spec.SecretEnv)
		} else {
			made.Follower, err = webhook.New(opts)
		}
		if err != nil {
			made.err = locate(b.name, faultf(e.spec.at("secret_env"), "%v", err))
		}
		b.file.webhooks = append(b.file.webhooks, made)
		b.file.checks = append(b.file.checks, func(context.Context) error { return made.err })
	}
	return nil
}

func (spec webhookSpec) options(name string) (opts webhook.Options, _ error) {
	opts = webhook.Options{
		Name: name, URL: spec.URL, Headers: spec.Headers, Subagents: spec.Subagents, Scope: stretto.Scope{},
		Timeout: spec.Timeout, RetryFor: spec.RetryFor, Concurrency: spec.Concurrency,
	}
	named := follow.Follower{Name: "webhook:" + name, Handle: func(context.Context, follow.Batch) error { return nil }}
	switch {
	case name == "" || named.Validate() != nil:
		return opts, faultf(spec.key, "a webhook's name has up to 92 letters, digits and . _ - :")
	case spec.find("url") == nil:
		return opts, faultf(spec.key, "webhook %s needs a url", quote(name))
	case spec.find("secret_env") == nil:
		return opts, faultf(spec.key, "webhook %s needs secret_env, the environment variable that holds its signing secret", quote(name))
	case !variableName.MatchString(spec.SecretEnv) || strings.HasPrefix(spec.SecretEnv, "whsec_"):
		return opts, faultf(spec.at("secret_env"), "secret_env is the name of an environment variable, such as AUDIT_SECRET, and not the secret itself")
	case spec.find("events") != nil && len(spec.Events) == 0:
		return opts, faultf(spec.at("events"), "events lists no type; leave it out for all")
	}
	if _, err := parseURL(spec.at("url"), spec.URL); err != nil {
		return opts, err
	}
	for _, w := range spec.Events {
		if !slices.Contains(eventTypes, w.value) {
			return opts, faultf(w.node, "%s", unknown("event", w.value, eventTypes))
		}
		opts.Events = append(opts.Events, stretto.EventType(w.value))
	}
	for _, pair := range spec.Scope {
		opts.Scope[pair.name] = pair.spec
	}
	if err := engine.CheckScope(opts.Scope); err != nil {
		return opts, faultf(spec.at("scope"), "%v", err)
	}
	return opts, distinct(spec.Events)
}
