package api

import (
	"context"

	"github.com/gossiplimit/gossiplimit/internal/adapter"
	"github.com/gossiplimit/gossiplimit/internal/jsonapi"
	"github.com/gossiplimit/gossiplimit/node"
)

func (h *handler) charge(ctx context.Context, body *checkBody) (done, error) {
	return done{}, h.adjust(ctx, body, h.node.Charge)
}

func (h *handler) refund(ctx context.Context, body *checkBody) (done, error) {
	return done{}, h.adjust(ctx, body, h.node.Refund)
}

// adjust changes the usage that a check's body describes.
func (h *handler) adjust(ctx context.Context, body *checkBody, change func(context.Context, ...node.Request) error) error {
	var req node.Request
	p := h.node.Policy()
	if err := body.read(p, &req); err != nil {
		return err
	}
	limits := adapter.LimitNames(nil, p, &req)
	if len(limits) == 0 && !p.Match(nil, req.Method, req.Host, req.Path).Exempt {
		return jsonapi.Invalid("limits", "no limit applies, so the cost would count nowhere; name one, or give a method and path that one matches")
	}
	if err := change(ctx, req); err != nil {
		return h.blame(ctx, body, req, err)
	}
	for _, name := range limits {
		h.auditClient(p, &req, name)
	}
	return nil
}
