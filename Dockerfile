FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
# -listen is loopback by default, which nothing outside the container reaches.
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags="-s -X $(go list ./cmd/gossiplimit/internal/serve).defaultListen=:8080" -o out/gossiplimit ./cmd/gossiplimit
RUN mkdir out/state

# The binary is static, and has the time zones built in.
FROM scratch
# For an HTTPS upstream, or a database behind TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/out/gossiplimit /usr/local/bin/gossiplimit
# A new volume that is mounted here takes this owner, so -state-dir can write to it.
COPY --from=build --chown=65532:65532 /src/out/state /var/lib/gossiplimit
# Kubernetes can tell that a user is not root only from a number.
USER 65532:65532
EXPOSE 8080 7946/tcp 7946/udp
ENTRYPOINT ["/usr/local/bin/gossiplimit"]
