package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/stretto/stretto/store/sqlite"
)

// The scenarios that Stretto fails, for lack of what they test.
var unsupported = []string{
	"elicitation-sep1034-client-defaults", "sep-2322-client-request-state", // a server's questions to the user
	"auth/dpop", "auth/dpop-nonce", "auth/enterprise-managed-authorization", "auth/wif-jwt-bearer",
}

// The suite's servers would listen on every interface. It reads their ports at
// once, so looking up the address must not wait.
const onLoopback = `import net from "node:net"
import dns from "node:dns"
const listen = net.Server.prototype.listen, lookup = dns.lookup
dns.lookup = (host, options, done) => host === "127.0.0.1" && options.all ? done(null, [{ address: host, family: 4 }]) : lookup(host, options, done)
net.Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", ...rest) }`

// TestTheOfficialClientConformanceSuite logs the score for each revision of the protocol.
func TestTheOfficialClientConformanceSuite(t *testing.T) {
	suite := reference(t, "conformance")[1]
	self, err := os.Executable()
	require.NoError(t, err)
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			var required struct{ Client []string }
			data, err := os.ReadFile(filepath.Join(suite, "..", "..", "requirements", revision+".yaml"))
			require.NoError(t, err)
			require.NoError(t, yaml.Unmarshal(data, &required))

			dir := t.TempDir()
			cmd := exec.CommandContext(t.Context(), "node", "--import", "data:text/javascript,"+url.PathEscape(onLoopback),
				suite, "client", "--command", self, "--requirements", revision, "--output-dir", dir, "--timeout", "180000")
			cmd.Env = append(os.Environ(), "STRETTO_TEST_SERVER=conformance", "TMPDIR="+t.TempDir())
			out, _ := cmd.CombinedOutput() // it exits with 1 for the unsupported
			faults := faultsByScenario(t, dir)
			passed := 0
			for scenario, found := range faults {
				assert.Equal(t, slices.Contains(unsupported, scenario), len(found) > 0, "%s: %s", scenario, strings.Join(found, "\n"))
				if len(found) == 0 && slices.Contains(required.Client, scenario) {
					passed++
				}
			}
			for _, scenario := range required.Client {
				require.Contains(t, faults, scenario, "it did not run:\n%s", out)
			}
			t.Logf("%d of %d required scenarios pass\n%s", passed, len(required.Client), regexp.MustCompile(`(?s)=== SUITE SUMMARY.*`).Find(out))
		})
	}
}

// faultsByScenario counts a warning as a fault, as the suite does, but not being late.
func faultsByScenario(t *testing.T, dir string) map[string][]string {
	top, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	nested, _ := filepath.Glob(filepath.Join(dir, "*", "*", "checks.json"))
	faults := map[string][]string{}
	for _, path := range append(top, nested...) {
		scenario := regexp.MustCompile(`-\d{4}-\d\d-\d\dT.*`).ReplaceAllString(filepath.ToSlash(path[len(dir)+1:]), "")
		var checks []struct{ ID, Status, Description, ErrorMessage string }
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &checks))
		faults[scenario] = nil
		for _, c := range checks {
			if (c.Status == "FAILURE" || c.Status == "WARNING") && c.ID != "client-sse-retry-timing" {
				said, _ := os.ReadFile(filepath.Join(path, "..", "stderr.txt"))
				faults[scenario] = append(faults[scenario], fmt.Sprint(c, " ", string(said)))
			}
		}
	}
	return faults
}

// conformanceClient is the program that the suite tests.
func conformanceClient(address string) int {
	if err := playScenario(os.Getenv("MCP_CONFORMANCE_SCENARIO"), address); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

type scenarioCall struct {
	Name      string
	Arguments json.RawMessage
}

// playScenario does what an operator and a model would: it logs in whenever it is told to, and calls the tools.
func playScenario(scenario, address string) error {
	ctx := context.Background()
	var given struct {
		ID        string `json:"client_id"`
		Secret    string `json:"client_secret"`
		Key       string `json:"private_key_pem"`
		ToolCalls []scenarioCall
	}
	_ = json.Unmarshal([]byte(os.Getenv("MCP_CONFORMANCE_CONTEXT")), &given) // most have none
	opts := Options{Name: "s", URL: address, StartupWait: time.Minute, Logger: slog.New(slog.DiscardHandler)}
	if strings.HasPrefix(scenario, "auth/") {
		opts.OAuth = &OAuth{ClientID: given.ID, ClientSecret: given.Secret, PrivateKey: given.Key, ClientCredentials: strings.Contains(scenario, "client-credentials")}
	}
	if scenario == "auth/basic-cimd" {
		opts.OAuth.ClientID = "https://conformance-test.local/client-metadata.json" // it is compared, and not fetched
	}
	s, err := New(opts)
	if err != nil {
		return err
	}
	if s.takesLogins() {
		dir, err := os.MkdirTemp("", "")
		if err != nil {
			return err
		}
		st, err := sqlite.Open(ctx, filepath.Join(dir, "store.db"), sqlite.Options{Codec: codec})
		if err != nil {
			return err
		}
		defer st.Close()
		s.UseStore(st)
	}
	defer s.Close()
	for logins := 0; ; logins++ {
		if err := callTools(ctx, s, given.ToolCalls); !errors.Is(err, ErrLoginNeeded) || logins == 2 {
			return err
		}
		if err := s.Login(ctx, nil, person("suite")); err != nil {
			return err
		}
	}
}

func callTools(ctx context.Context, s *Server, calls []scenarioCall) error {
	tools, err := s.Tools(ctx)
	if err != nil {
		return err
	}
	arguments := map[string]json.RawMessage{"s_add_numbers": []byte(`{"a":5,"b":3}`)}
	for _, tool := range tools {
		if tool.Name == "s_json_schema_2020_12_tool" {
			arguments["s_json_schema_echo"] = fmt.Appendf(nil, `{"schema":%s}`, tool.Schema)
		}
	}
	for _, tool := range tools {
		each := []json.RawMessage{[]byte(`{"region":"us-west1"}`)}
		if given, ok := arguments[tool.Name]; ok {
			each[0] = given
		} else if len(calls) > 0 {
			each = nil
		}
		for _, call := range calls {
			if s.modelName(call.Name) == tool.Name {
				each = append(each, call.Arguments)
			}
		}
		for _, arguments := range each {
			_, failed := tool.Run(ctx, arguments)
			err = errors.Join(err, failed)
		}
	}
	return err
}
