package mistakes

// ownKinds are all that the replica and the project's adapters report. A test holds the
// list to the docs.
var ownKinds = []string{
	UnknownPlan, UnknownCostLimit, UnknownTermsLimit, BadTerms, MissingValue, NoRoom, UnheardNotice,
	Unfinished, Uncounted, other,
	// The middleware and the interceptors.
	"untrusted_proxy", "unreadable_address", "missing_address", "no_peer_address",
	"status_unseen", "unusable_limit", "unusable_terms", "route_limit_charged",
	// Forward-auth.
	"untrusted_gateway", "missing_route", "gateway_hung_up", "unreadable_gateway_header", "slot_unheld",
	// The HTTP API.
	"api_no_limit", "api_no_client",
	// Envoy.
	"envoy_unknown_descriptor", "envoy_no_limit_matches", "envoy_no_client", "envoy_bad_address",
	"envoy_own_limit", "envoy_unmarked_budget", "envoy_concurrency", "envoy_failed_call",
}
