package serve

import (
	"encoding/json"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gossiplimit/gossiplimit/cmd/gossiplimit/internal/webhook"
	"github.com/gossiplimit/gossiplimit/node"
)

// noticePatience is how long notices that are still queued may delay a stop.
const noticePatience = 3 * time.Second

// announcer logs each notice, so that none is lost without a trace, and posts it if there
// is a URL. Call stop once the node is closed.
func announcer(url string, log *slog.Logger, metrics prometheus.Registerer) (announce func(node.Notice), stop func()) {
	record := func(n node.Notice) {
		log.Info("usage crossed a mark", "id", n.ID, "limit", n.Limit, "subject", n.Subject, "percent", n.Percent, "used", n.Used, "amount", n.Amount)
	}
	if url == "" {
		return record, func() {}
	}
	hook := webhook.Start(url, log, metrics)
	announce = func(n node.Notice) {
		record(n)
		body, _ := json.Marshal(n) // it has only strings, numbers and times of this age
		hook.Send(webhook.Message{ID: n.ID, Body: body})
	}
	return announce, func() { hook.Close(noticePatience) }
}
