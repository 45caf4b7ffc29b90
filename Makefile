# The last release, with which `make compat` compares this version.
RELEASE := edb7b67

GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/golangci-lint
MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/peers/go.mod docs/otel/go.mod docs/routers/go.mod))

SEEDS := 20000
FUZZTIME := 5m

.PHONY: build demo test race e2e compat accuracy cover search fuzz bench plots lint lint-tool

build:
	go build -o bin/gossiplimit ./cmd/gossiplimit

demo: build
	@bin/gossiplimit demo

test:
	go test ./...

# The race detector needs a C compiler. A simulation runs on one goroutine, so there it
# would find nothing, and take six times as long.
SIMULATED := ./node/sim ./bench/accuracy ./cmd/gossiplimit/internal/replay
race:
	go test -race $$(go list ./... | grep -v $(SIMULATED:.%=-e %))

# One package at a time: real clusters need the cores.
e2e:
	go test -tags e2e -count 1 -p 1 -timeout 30m ./...
	go test -count 1 -timeout 30m -run Guarantee ./node/sim -full

compat:
	go test -tags e2e -count 1 -timeout 30m -run '^TestCompat$$' ./cmd/gossiplimit/e2e -release $(RELEASE)

# The simulator's tests alone must reach 90% of the statements of each package that decides.
# A new internal package is taken to be one, unless it is listed here.
DECIDING = $(shell go list ./node/internal/... | grep -Ev '/(host|plancache|statedir|mistakes)$$')
cover:
	@mkdir -p bin
	go test -coverpkg "$$(echo $(DECIDING) | tr ' ' ,)" -coverprofile bin/sim.cover ./node/sim
	@awk 'NR > 1 { n = split($$1, path, "/"); all[path[n-1]] += $$2; if ($$3 > 0) run[path[n-1]] += $$2 } \
		END { for (p in all) { share = 100 * run[p] / all[p]; printf "%-9s %.1f%%\n", p, share; if (share < 90) short = 1 } \
			if (short) print "Each must have 90%. To see what is missed: go tool cover -html bin/sim.cover"; exit short }' bin/sim.cover

# Twenty nodes on every network, and 5 and 60 on two. ACCURACY takes flags, such as -seed 2.
accuracy:
	@status=0; for cluster in '-nodes 20 -run FullSize' '-nodes 5 -run FullSize/(zones|cloud)' '-nodes 60 -run FullSize/(zones|cloud)'; do \
		go test -C bench/accuracy -timeout 0 $$cluster $(ACCURACY) || status=1; \
	done; exit $$status

search:
	go test -count 1 -timeout 0 -run Search ./node/sim -seeds $(SEEDS)

# The address space is capped at 4 GiB, so that an input which asks for more fails.
fuzz:
	@grep -ro --include '*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		echo "$$name in $$file"; \
		(ulimit -v 4194304 && go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x "$$(dirname "$$file")") || exit 1; \
	done

# For some parts only: make bench BENCH='allow speed'
bench:
	RELEASE=$(RELEASE) bench/run $(BENCH)

plots:
	go run -C bench/peers ./cmd/plots $(PLOTS)

lint: lint-tool
	@files=$$("$$(go env GOROOT)/bin/gofmt" -l .) || exit 1; \
		if [ -n "$$files" ]; then echo "Run gofmt -w on:"; echo "$$files"; exit 1; fi
	@for module in $(MODULES); do \
		echo "go vet and golangci-lint in $$module"; \
		(cd $$module && go vet -tags e2e ./... && "$(GOLANGCI)" run --config "$(CURDIR)/.golangci.yml" ./...) || exit 1; \
	done
	GOARCH=386 go vet -tags e2e ./...

lint-tool:
	@"$(GOLANGCI)" version 2>/dev/null | grep -qF "version $(GOLANGCI_VERSION:v%=%) " || { \
		echo "Installing golangci-lint $(GOLANGCI_VERSION) into .tools"; \
		GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION); }
