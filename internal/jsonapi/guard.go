package jsonapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Guard admits the requests that bear the token in a file.
type Guard struct {
	// Flag is the flag that names File, for messages.
	Flag, File string
	// Reread is how long a token goes on working once it is replaced or removed. If it
	// is 0, the file is read for each request.
	Reread time.Duration
	Log    *slog.Logger
}

// Protect puts the guard in front of next. It fails if the file holds no token.
func (g Guard) Protect(next http.Handler) (http.Handler, error) {
	path, err := filepath.Abs(g.File)
	if err != nil {
		return nil, err
	}
	g.File = path
	h := &guarded{Guard: g, next: next, due: rate.Sometimes{Interval: g.Reread}}
	if g.Reread == 0 {
		h.due.Every = 1
	}
	return h, h.read()
}

type guarded struct {
	Guard
	next http.Handler
	due  rate.Sometimes
	// digest is the token's, or nil while the file holds none.
	digest atomic.Pointer[[sha256.Size]byte]
}

func (g *guarded) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.due.Do(g.refresh)
	switch want := g.digest.Load(); {
	case want == nil:
		Fail(w, http.StatusServiceUnavailable, fmt.Sprintf("the file of %s holds no token; the node's log says why", g.Flag))
	case !bears(r, want):
		w.Header().Set("WWW-Authenticate", "Bearer")
		Fail(w, http.StatusUnauthorized, fmt.Sprintf(`send the token from %s as "Authorization: Bearer TOKEN"`, g.Flag))
	default:
		g.next.ServeHTTP(w, r)
	}
}

func (g *guarded) read() error {
	token, err := ReadToken(g.Flag, g.File)
	if err != nil {
		g.digest.Store(nil)
		return err
	}
	g.digest.Store(new(sha256.Sum256([]byte(token))))
	return nil
}

func (g *guarded) refresh() {
	worked := g.digest.Load() != nil
	if err := g.read(); err != nil && worked {
		g.Log.Error("the API refuses every request until its token file is mended", "error", err)
	}
}

// bears compares digests, so that the time taken does not tell the token's length.
func bears(r *http.Request, want *[sha256.Size]byte) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got := sha256.Sum256([]byte(strings.TrimSpace(given)))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}
