package routers

import (
	"errors"
	"net/http"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/gossiplimit/gossiplimit/node/httplimit"
)

// recipe
func ginLimit(limit func(http.Handler) http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) {
		c.Request.Pattern = c.FullPath()
		limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			c.Request = r
			c.Next()
			// An error that is left for other middleware to answer has no status yet.
			if c.Writer.Written() || len(c.Errors) == 0 {
				httplimit.SetStatus(r.Context(), c.Writer.Status())
			}
		})).ServeHTTP(c.Writer, c.Request)
		c.Abort() // or a refused request would go on to its handler
	}
}

// end

// ginRouter answers a wrong password with deny.
func ginRouter(deny gin.HandlerFunc, use ...gin.HandlerFunc) http.Handler {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(use...)
	router.POST("/login", func(c *gin.Context) {
		if !isRight(c.Request.Header) {
			deny(c)
		}
	})
	router.POST("/api/users/:id", func(*gin.Context) {})
	router.POST("/api/orders/:id", func(*gin.Context) {})
	return router
}

func ginDeny(c *gin.Context) { c.JSON(http.StatusUnauthorized, gin.H{"error": "wrong password"}) }

func TestGin(t *testing.T) {
	testRouter(t, func(limit middleware) http.Handler { return ginRouter(ginDeny, ginLimit(limit)) })
}

func TestGinWithItsErrorsAnsweredOutside(t *testing.T) {
	answerErrors := func(c *gin.Context) {
		if c.Next(); len(c.Errors) > 0 {
			ginDeny(c)
		}
	}
	testUnseen(t, func(limit middleware) http.Handler {
		return ginRouter(func(c *gin.Context) { _ = c.Error(errors.New("wrong password")) }, answerErrors, ginLimit(limit))
	})
}

func TestGinWithoutTheRecipe(t *testing.T) {
	testUnseen(t, func(limit middleware) http.Handler {
		return ginRouter(ginDeny, func(c *gin.Context) {
			limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { c.Next() })).ServeHTTP(c.Writer, c.Request)
			c.Abort()
		})
	})
}
