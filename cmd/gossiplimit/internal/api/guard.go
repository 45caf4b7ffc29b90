package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/gossiplimit/gossiplimit/node/admin"
)

// rereadEvery is how long a token goes on working once it is replaced or removed.
const rereadEvery = time.Second

// guard admits the calls that bear the token.
type guard struct {
	file   string
	log    *slog.Logger
	reread rate.Sometimes
	// digest is nil while the file holds no token.
	digest atomic.Pointer[[sha256.Size]byte]
}

func newGuard(file string, log *slog.Logger) (*guard, error) {
	g := &guard{file: file, log: log, reread: rate.Sometimes{Interval: rereadEvery}}
	return g, g.read()
}

func (g *guard) read() error {
	token, err := admin.ReadToken(g.file)
	if err != nil {
		g.digest.Store(nil)
		return errors.New(strings.Replace(err.Error(), "-admin-token-file", "-api-token-file", 1))
	}
	g.digest.Store(new(sha256.Sum256([]byte(token))))
	return nil
}

func (g *guard) refresh() {
	worked := g.digest.Load() != nil
	if err := g.read(); err != nil && worked {
		g.log.Error("the HTTP API refuses every call until its token file is mended", "error", err)
	}
}

// admit compares digests, so that the time taken does not tell the token's length.
func (g *guard) admit(w http.ResponseWriter, r *http.Request) *fault {
	g.reread.Do(g.refresh)
	want := g.digest.Load()
	if want == nil {
		return unavailable(errors.New("the file of -api-token-file holds no token; the node's log says why"))
	}
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got := sha256.Sum256([]byte(strings.TrimSpace(given)))
	if subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
		return nil
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	return &fault{status: http.StatusUnauthorized, Error: `send the token from -api-token-file as "Authorization: Bearer TOKEN"`}
}
