// Package routers tests the code of routers.md against the real libraries. It is a module
// of its own, so that gossiplimit does not depend on them.
package routers
