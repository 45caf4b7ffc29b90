GOLANGCI_VERSION := v2.15.0
GOLANGCI := $(CURDIR)/.tools/golangci-lint
MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/peers/go.mod))

.PHONY: build demo test lint lint-tool

build:
	go build -o bin/gossiplimit ./cmd/gossiplimit

demo: build
	@bin/gossiplimit demo

# The race detector needs cgo, and so a C compiler.
test:
	@if [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC | cut -d' ' -f1)" >/dev/null; then \
		echo "go test -race ./..."; go test -race ./...; \
	else \
		echo "No C compiler, or cgo is off: testing without the race detector."; CGO_ENABLED=0 go test ./...; \
	fi

lint: lint-tool
	@files=$$("$$(go env GOROOT)/bin/gofmt" -l .) || exit 1; \
		if [ -n "$$files" ]; then echo "Run gofmt -w on:"; echo "$$files"; exit 1; fi
	@for module in $(MODULES); do \
		echo "go vet and golangci-lint in $$module"; \
		(cd $$module && go vet -tags e2e ./... && "$(GOLANGCI)" run --config "$(CURDIR)/.golangci.yml" ./...) || exit 1; \
	done

lint-tool:
	@"$(GOLANGCI)" version 2>/dev/null | grep -qF "version $(GOLANGCI_VERSION:v%=%) " || { \
		echo "Installing golangci-lint $(GOLANGCI_VERSION) into .tools"; \
		GOBIN="$(CURDIR)/.tools" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION); }
