// Package ports_test holds the code that docs/recipes.md moves from, to compare its length with the new.
package ports_test

import (
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/go-redis/redis_rate/v10"
	"golang.org/x/time/rate"
)

var _, _, _ = allow, routes, admit

// recipe
func allow(limiters *sync.Map, user string) bool {
	l, _ := limiters.LoadOrStore(user, rate.NewLimiter(rate.Every(time.Minute), 20))
	return l.(*rate.Limiter).Allow()
}

// end

// recipe
func routes(clientIP httprate.KeyFunc, mux *http.ServeMux, export http.Handler) http.Handler {
	mux.Handle("POST /export", httprate.LimitBy(10, time.Hour, clientIP)(export))
	return httprate.LimitBy(100, time.Hour, clientIP)(mux)
}

// end

// recipe
func admit(w http.ResponseWriter, r *http.Request, limiter *redis_rate.Limiter, project string, perHour int) bool {
	res, err := limiter.Allow(r.Context(), "project:"+project, redis_rate.PerHour(perHour))
	if err != nil {
		return true
	}
	w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(res.Remaining))
	if res.Allowed == 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(res.RetryAfter/time.Second)+1))
	}
	return res.Allowed > 0
}

// end
