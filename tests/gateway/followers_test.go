package gateway_test

import (
	"testing"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/gateway"
)

func TestFollowersAreForOperators(t *testing.T) {
	s := start(t, stretto.Limits{})
	operator, tenant := s.serve(t, gateway.Options{}), s.serve(t, gateway.Options{Authorize: byTenant}).with("X-Tenant", "acme")
	for _, route := range []struct {
		status       int
		method, path string
	}{
		{200, "GET", ""}, {404, "DELETE", "/f"}, {404, "GET", "/f/parked"}, {400, "GET", "/f/parked?cursor=x"},
		{404, "POST", "/f/replay"}, {404, "POST", "/%00/parked/e/replay"},
	} {
		operator.want(route.status, route.method, "/v1/followers"+route.path, "")
		tenant.want(403, route.method, "/v1/followers"+route.path, "")
	}
}
