package pool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func always(string) bool { return true }

func TestItEndsTheLongestIdleAndNeverOneInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ends := make(chan string, 10)
		ended := func() (names []string) {
			for synctest.Wait(); len(ends) > 0; {
				names = append(names, <-ends)
			}
			return names
		}
		p := &Pool[string]{Max: 2, MaxIdle: time.Minute, End: func(v string) { ends <- v }}
		get := func(name string, fresh bool) func() {
			v, release, err := p.Get(t.Context(), stretto.Scope{"t": name}, func(string) bool { return fresh }, func() (string, error) { return name, nil })
			require.NoError(t, err)
			require.Equal(t, name, v)
			return release
		}
		get("a", true)()
		get("b", true)()
		get("a", true)()
		c := get("c", true)
		assert.Equal(t, []string{"b"}, ended())
		d, e := get("d", true), get("e", true)
		assert.Equal(t, []string{"a"}, ended())
		e()
		assert.Equal(t, []string{"e"}, ended(), "three were in use")

		newer := get("c", false)
		assert.Empty(t, ended())
		c()
		assert.Equal(t, []string{"c"}, ended())
		newer()
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"c"}, ended())

		go p.Close()
		assert.Empty(t, ended())
		d()
		assert.Equal(t, []string{"d"}, ended())
		_, _, err := p.Get(t.Context(), nil, always, nil)
		assert.ErrorIs(t, err, ErrClosed)
	})
}

func TestThoseWhoWaitShareABuildButNotItsMakersTrouble(t *testing.T) {
	refused := errors.New("refused")
	for ending, want := range map[string]string{"value": "first<nil>", "error": "refused", "cancel": "second<nil>", "panic": "second<nil>"} {
		synctest.Test(t, func(t *testing.T) {
			p, finish := &Pool[string]{Max: 1}, make(chan struct{})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go func() {
				defer func() { _ = recover() }()
				_, release, err := p.Get(ctx, nil, always, func() (string, error) {
					switch <-finish; ending {
					case "value":
						return "first", nil
					case "cancel":
						cancel()
					case "panic":
						panic(refused)
					}
					return "", refused
				})
				if err == nil {
					release()
				}
			}()
			synctest.Wait()
			var builds atomic.Int32
			var waiters sync.WaitGroup
			for range 5 {
				waiters.Go(func() {
					v, release, err := p.Get(t.Context(), stretto.Scope{}, always, func() (string, error) { builds.Add(1); return "second", nil })
					if assert.Equal(t, want, v+fmt.Sprint(err), ending); err == nil {
						release()
					}
				})
			}
			synctest.Wait()
			close(finish)
			waiters.Wait()
			assert.LessOrEqual(t, builds.Load(), int32(1))
			p.Close()
		})
	}
}
