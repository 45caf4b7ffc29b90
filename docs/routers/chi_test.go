package routers

import (
	"cmp"
	"net/http"
	"testing"

	"github.com/go-chi/chi/v5"
)

// recipe
func chiLimit(limit func(http.Handler) http.Handler) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		limited := limit(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// chi routes after its middleware has run, so ask it which route it will take.
			c := chi.RouteContext(r.Context())
			r.Pattern = c.Routes.Find(chi.NewRouteContext(), r.Method, cmp.Or(c.RoutePath, r.URL.RawPath, r.URL.Path))
			limited.ServeHTTP(w, r)
		})
	}
}

// end

func TestChi(t *testing.T) {
	testRouter(t, func(limit middleware) http.Handler {
		router := chi.NewRouter()
		router.Use(chiLimit(limit))
		router.Post("/login", func(w http.ResponseWriter, r *http.Request) {
			if !isRight(r.Header) {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			w.WriteHeader(http.StatusOK)
		})
		router.Route("/api", func(api chi.Router) {
			api.Post("/users/{id}", func(http.ResponseWriter, *http.Request) {})
			api.Post("/orders/{id}", func(http.ResponseWriter, *http.Request) {})
		})
		return router
	})
}
