//go:build e2e

package plancache

import "testing"

func TestRollingReplaceAtScale(t *testing.T) { rollingReplace(t, 100_000) }
