package mcp

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// clientTokens are those of the client credentials grant. Another can always be
// had, so each worker gets its own and none is stored.
type clientTokens struct {
	server *Server
	busy   chan struct{} // a lock on the rest, which a context can give up on

	at     *endpoint // nil until the first challenge
	access string
	due    time.Time
}

// endpoint is where to ask for a token, and for what.
type endpoint struct {
	url, issuer, resource string
	scopes                []string
	style                 oauth2.AuthStyle
}

func (t *clientTokens) token(ctx context.Context) (string, error) { return t.renew(ctx, "", nil) }

func (t *clientTokens) renew(ctx context.Context, rejected string, c *challenge) (string, error) {
	select {
	case t.busy <- struct{}{}:
		defer func() { <-t.busy }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if (c == nil || t.access != rejected) && !isDue(t.due) {
		return t.access, nil
	}
	if c != nil {
		at, err := t.server.discover(ctx, c)
		if err != nil {
			return "", err
		}
		if t.at != nil && t.at.issuer == at.issuer {
			if at.scopes = union(at.scopes, t.at.scopes); c.tooWeak && len(at.scopes) == len(union(t.at.scopes, nil)) {
				return "", errors.New(c.String())
			}
		}
		t.at = at
	}
	token, err := t.server.opts.OAuth.fetch(ctx, t.at)
	if err != nil {
		return "", fmt.Errorf("no token can be had for it: %w", refusal(err))
	}
	t.access, t.due = token.AccessToken, dueAt(token)
	return t.access, nil
}

// discover follows a challenge to the token endpoint.
func (s *Server) discover(ctx context.Context, c *challenge) (*endpoint, error) {
	o, client := s.opts.OAuth, new(exchanges).client()
	at := &endpoint{url: o.TokenURL, issuer: cmp.Or(o.Issuer, o.TokenURL), resource: s.resourceIn(ctx, c).String(), scopes: c.scopes}
	if o.TokenURL == "" {
		const wellKnown = "/.well-known/oauth-protected-resource"
		origin := s.resource().Scheme + "://" + s.resource().Host
		var faults error
		for _, place := range [][2]string{{c.metadata, at.resource}, {origin + wellKnown + s.resource().EscapedPath(), at.resource}, {origin + wellKnown, origin}} {
			if place[0] == "" {
				continue
			}
			found, err := oauthex.GetProtectedResourceMetadata(ctx, place[0], place[1], client)
			if faults = cmp.Or(faults, err); err == nil && len(found.AuthorizationServers) > 0 {
				at.issuer, at.resource = cmp.Or(o.Issuer, found.AuthorizationServers[0]), found.Resource
				if len(at.scopes) == 0 {
					at.scopes = found.ScopesSupported
				}
				break
			}
		}
		if at.issuer == "" {
			return nil, fmt.Errorf("it names no authorization server; set the issuer or the token URL: %w", cmp.Or(faults, errors.New("its list is empty")))
		}
		meta, err := auth.GetAuthServerMetadata(ctx, at.issuer, client)
		if meta == nil {
			return nil, fmt.Errorf("its token endpoint cannot be found; set the token URL: %w", cmp.Or(err, errors.New("the issuer has no metadata")))
		}
		if at.url, at.issuer = meta.TokenEndpoint, meta.Issuer; slices.Contains(meta.TokenEndpointAuthMethodsSupported, "client_secret_basic") {
			at.style = oauth2.AuthStyleInHeader
		}
	}
	if len(o.Scopes) > 0 {
		at.scopes = o.Scopes
	}
	return at, nil
}

func (o *OAuth) fetch(ctx context.Context, at *endpoint) (*oauth2.Token, error) {
	config := clientcredentials.Config{
		ClientID: o.ClientID, ClientSecret: o.ClientSecret, TokenURL: at.url, Scopes: at.scopes, AuthStyle: at.style,
		EndpointParams: url.Values{"resource": {at.resource}},
	}
	if o.PrivateKey != "" {
		signer, _ := newSigner(o.PrivateKey) // New has checked it
		now := time.Now()
		assertion, err := jwt.Signed(signer).Claims(jwt.Claims{
			Issuer: o.ClientID, Subject: o.ClientID, Audience: jwt.Audience{at.issuer}, ID: rand.Text(),
			IssuedAt: jwt.NewNumericDate(now), Expiry: jwt.NewNumericDate(now.Add(5 * time.Minute)),
		}).Serialize()
		if err != nil {
			return nil, err
		}
		config.AuthStyle = oauth2.AuthStyleInParams
		config.EndpointParams.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		config.EndpointParams.Set("client_assertion", assertion)
	}
	return config.Token(exchanging(ctx))
}

func newSigner(keyPEM string) (jose.Signer, error) {
	var key any
	for block, rest := pem.Decode([]byte(strings.TrimSpace(keyPEM))); block != nil; block, rest = pem.Decode(rest) {
		if k, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
			key = k
		} else if k, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
			key = k
		} else if k, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			key = k
		}
	}
	var algorithm jose.SignatureAlgorithm
	switch k := key.(type) {
	case *rsa.PrivateKey:
		algorithm = jose.RS256
	case *ecdsa.PrivateKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[k.Params().BitSize]
	case ed25519.PrivateKey:
		algorithm = jose.EdDSA
	}
	if algorithm == "" {
		return nil, errors.New("the private key is not an RSA, ECDSA or Ed25519 key in PEM, without a password")
	}
	return jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: key}, new(jose.SignerOptions).WithType("JWT"))
}
