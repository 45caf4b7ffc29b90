package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// guard admits the requests that bear the token. It reads the file for each, so a
// token that is replaced or removed stops working at once.
type guard struct {
	file    string
	log     *slog.Logger
	failing atomic.Bool
}

func newGuard(file string, log *slog.Logger) (*guard, error) {
	if file == "" {
		return &guard{}, nil
	}
	path, err := filepath.Abs(file)
	if err == nil {
		_, err = ReadToken(path)
	}
	return &guard{file: path, log: log}, err
}

func (g *guard) protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if g.file == "" {
			fail(w, http.StatusForbidden, errors.New(
				"the admin API is off: put a secret in a file, and start the node with -admin-token-file (admin.Config.TokenFile in Go)"))
			return
		}
		token, err := ReadToken(g.file)
		if wasFailing := g.failing.Swap(err != nil); err != nil {
			if !wasFailing {
				g.log.Error("the admin API refuses every request until its token file is mended", "error", err)
			}
			fail(w, http.StatusServiceUnavailable, errors.New("the file of -admin-token-file holds no token; the node's log says why"))
			return
		}
		if !bears(r, token) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, fmt.Errorf("send the token from -admin-token-file as %q", "Authorization: Bearer TOKEN"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// bears compares digests, so that the time taken does not tell the token's length.
func bears(r *http.Request, token string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}
