package routers

import (
	"cmp"
	"net/http"
	"testing"

	"github.com/labstack/echo/v4"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// recipe
func echoLimit(limit func(http.Handler) http.Handler) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		limited := echo.WrapMiddleware(limit)(func(c echo.Context) error {
			ctx := c.Request().Context()
			err := next(c)
			if err != nil {
				c.Error(err) // answers now, which gives the error its status
			}
			httplimit.SetStatus(ctx, cmp.Or(c.Response().Status, http.StatusOK))
			return err
		})
		return func(c echo.Context) error {
			c.Request().Pattern = c.Path()
			return limited(c)
		}
	}
}

// end

func echoRouter(use echo.MiddlewareFunc) http.Handler {
	router := echo.New()
	router.Use(use)
	router.POST("/login", func(c echo.Context) error {
		if !isRight(c.Request().Header) {
			return echo.ErrUnauthorized
		}
		return nil
	})
	router.POST("/api/users/:id", func(echo.Context) error { return nil })
	router.POST("/api/orders/:id", func(echo.Context) error { return nil })
	return router
}

func TestEcho(t *testing.T) {
	testRouter(t, func(limit middleware) http.Handler { return echoRouter(echoLimit(limit)) })
}

func TestEchoWithoutTheRecipe(t *testing.T) {
	testUnseen(t, func(limit middleware) http.Handler { return echoRouter(echo.WrapMiddleware(limit)) })
}
