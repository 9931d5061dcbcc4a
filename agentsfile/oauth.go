package agentsfile

import (
	"errors"
	"maps"
	"slices"

	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/tools/mcp"
)

type oauthSpec struct {
	source
	Grant           string   `json:"grant" enum:"authorization_code client_credentials" doc:"Whether somebody logs in, which is the default, or the client acts for itself."`
	ClientID        string   `json:"client_id" doc:"A registered client, or the URL of a client metadata document. By default Stretto registers one."`
	ClientSecretEnv string   `json:"client_secret_env" doc:"The environment variable that holds the client's secret."`
	PrivateKeyEnv   string   `json:"private_key_env" doc:"For client_credentials: the environment variable that holds a signing key in PEM."`
	Issuer          string   `json:"issuer" doc:"The only authorization server that is shown the client's credentials."`
	TokenURL        string   `json:"token_url" doc:"For client_credentials: the token endpoint, if it cannot be discovered."`
	Scopes          []string `json:"scopes" doc:"OAuth scopes to ask for, in place of those that the server names."`
	RedirectURL     string   `json:"redirect_url" doc:"Where a login returns to, if the client is registered with one."`
}

func (s *oauthSpec) options() (_ *mcp.OAuth, err error) {
	if s == nil {
		return nil, nil
	}
	o := &mcp.OAuth{
		ClientCredentials: s.Grant == "client_credentials", ClientID: s.ClientID,
		Issuer: s.Issuer, TokenURL: s.TokenURL, Scopes: s.Scopes, RedirectURL: s.RedirectURL,
	}
	if key := s.find("client_secret_env"); key != nil {
		o.ClientSecret, err = credential(key, s.ClientSecretEnv)
	}
	if key := s.find("private_key_env"); key != nil && err == nil {
		o.PrivateKey, err = credential(key, s.PrivateKeyEnv)
	}
	for _, u := range [][2]string{{"issuer", s.Issuer}, {"token_url", s.TokenURL}, {"redirect_url", s.RedirectURL}} {
		if key := s.find(u[0]); key != nil && err == nil {
			_, err = parseURL(key, u[1])
		}
	}
	return o, err
}

// UseStore has the file's MCP servers keep their OAuth logins in a store, whose
// codec must encrypt. Close the file before the store.
func (f *File) UseStore(s *store.Store) {
	for _, server := range f.servers {
		server.UseStore(s)
	}
}

// Servers returns the names of the file's MCP servers, in order.
func (f *File) Servers() []string { return slices.Sorted(maps.Keys(f.servers)) }

// Server returns one of the file's MCP servers, as to log in to it.
func (f *File) Server(name string) (*mcp.Server, error) {
	if s := f.servers[name]; s != nil {
		return s.Server, nil
	}
	return nil, errors.New(unknown("MCP server", name, f.Servers()))
}
