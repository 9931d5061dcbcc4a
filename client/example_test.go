package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"

	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/store/sqlite"
)

func ExampleNew() {
	temporal, err := sdkclient.Dial(sdkclient.Options{HostPort: temporalAddress, Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()
	db, err := sqlite.Open(context.Background(), storePath) // the workers' store
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	agents, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: "agents"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(agents.Agents(context.Background()))
	// Output: [assistant] <nil>
}

func ExampleClient_Send() {
	ctx := context.Background()
	turn, err := agents.Send(ctx, "ticket-42", client.Message{
		Text:  "Where is my order?",
		Scope: stretto.Scope{"tenant": "acme"},
		ID:    "email-1093", // sending it again gives the same turn
	})
	if err != nil {
		log.Fatal(err)
	}

	answer, err := turn.Wait(ctx)
	if failure, ok := errors.AsType[*stretto.TurnError](err); ok {
		log.Fatalf("the turn ended as %s: %s", failure.Answer.Status, failure.Answer.Error)
	} else if err != nil {
		log.Fatal(err) // the turn itself goes on
	}
	fmt.Println(answer.Text)
	// Output: It ships on Monday.
}

// Text is kept by step, because a failed attempt's is withdrawn.
func ExampleTurn_Events() {
	ctx := context.Background()
	turn, err := agents.Send(ctx, "trip-42", client.Message{Text: "Is it raining in Oslo?"})
	if err != nil {
		log.Fatal(err)
	}

	text := map[int]string{}
	for event, err := range turn.Events(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		switch event.Type {
		case stretto.EventText:
			text[event.Step] += event.Text
		case stretto.EventTextDiscarded:
			delete(text, event.Step)
		case stretto.EventToolFinished:
			fmt.Println(event.Tool, event.Outcome)
		}
	}
	fmt.Println(text[1])
	fmt.Println(text[2])
	// Output:
	// weather ok
	// Let me see.
	// Yes, lightly.
}

// A slow call moves to the background, and its result wakes another turn.
func ExampleTurn_WaitSettled() {
	ctx := context.Background()
	turn, err := agents.Send(ctx, "change-7", client.Message{Text: "Build the release."})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := turn.WaitSettled(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("turn %d: %s\n", answer.Turn, answer.Text)
	// Output: turn 2: The build has passed.
}

// An approval may be decided days later, by another process.
func ExampleClient_Decide() {
	ctx := context.Background()
	turn, err := agents.Send(ctx, "ticket-43", client.Message{Text: "Refund order 7."})
	if err != nil {
		log.Fatal(err)
	}
	for event, err := range turn.Events(ctx) { // Client.Approvals lists those that wait already
		if err != nil {
			log.Fatal(err)
		}
		switch event.Type {
		case stretto.EventApprovalRequested:
			fmt.Printf("denying %s %s\n", event.Tool, event.Arguments)
			err := agents.Decide(ctx, turn.Conversation, event.Call, client.Decision{
				Approve: false, By: "manager", Reason: "Offer a replacement first.",
			})
			if err != nil && !errors.Is(err, stretto.ErrConflict) { // or someone else has decided
				log.Fatal(err)
			}
		case stretto.EventToolFinished:
			fmt.Println(event.Text)
		}
	}
	// Output:
	// denying refund {"order":7}
	// Denied: Offer a replacement first.
}
