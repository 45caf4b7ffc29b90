//go:build !audit

package table

import "sync"

type mutex = sync.Mutex
