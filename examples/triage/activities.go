package main

import (
	"context"
	"fmt"
)

// These activities stand for those that a team already has. They know nothing of agents.

// Service names a deployed service.
type Service struct {
	Name string `json:"name" jsonschema:"the service's name, such as checkout"`
}

var (
	sampleDeploys = map[string][]string{"checkout": {"09:12 v141: new banner", "14:02 v142: database pool from 50 to 5"}}
	sampleErrors  = map[string][]string{"checkout": {"14:03 timed out waiting for a database connection (1,840 times)"}}
)

// RecentDeploys lists today's deploys of a service.
func RecentDeploys(_ context.Context, s Service) ([]string, error) { return sampleDeploys[s.Name], nil }

// RecentErrors lists the errors that a service has logged today.
func RecentErrors(_ context.Context, s Service) ([]string, error) { return sampleErrors[s.Name], nil }

// Page wakes whoever is on call.
func Page(_ context.Context, text string) error {
	fmt.Printf("PAGE: %q\n", text)
	return nil
}
