package routers

import (
	"net/http"
	"testing"

	"github.com/labstack/echo/v5"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// recipe
func echo5Limit(limit func(http.Handler) http.Handler) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return echo.WrapMiddleware(limit)(func(c *echo.Context) error {
			ctx := c.Request().Context()
			err := next(c)
			if err != nil {
				c.Echo().HTTPErrorHandler(c, err) // answers now, which gives the error its status
			}
			_, status := echo.ResolveResponseStatus(c.Response(), err)
			httplimit.SetStatus(ctx, status)
			return err
		})
	}
}

// end

func echo5Router(use echo.MiddlewareFunc) http.Handler {
	router := echo.New()
	router.Use(use)
	router.POST("/login", func(c *echo.Context) error {
		if !isRight(c.Request().Header) {
			return echo.ErrUnauthorized
		}
		return nil
	})
	router.POST("/api/users/:id", func(*echo.Context) error { return nil })
	router.POST("/api/orders/:id", func(*echo.Context) error { return nil })
	return router
}

func TestEcho5(t *testing.T) {
	testRouter(t, func(limit middleware) http.Handler { return echo5Router(echo5Limit(limit)) })
}

func TestEcho5WithoutTheRecipe(t *testing.T) {
	testUnseen(t, func(limit middleware) http.Handler { return echo5Router(echo.WrapMiddleware(limit)) })
}
