FROM golang:1.26.7-alpine3.24 AS build
# go.mod names the toolchain.
ENV GOTOOLCHAIN=auto CGO_ENABLED=0
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags="-s -w" -o /stretto ./cmd/stretto

# Alpine has a shell for run_shell, and wget for health checks. Build on this
# image to add the programs that your command tools and MCP servers need.
FROM alpine:3.24.1
RUN apk add --no-cache ca-certificates tini \
    && adduser -D -u 10001 stretto \
    && install -d -o stretto -g stretto /workspace
COPY --from=build /stretto /usr/local/bin/stretto
USER 10001
WORKDIR /workspace
EXPOSE 8420 8421
# tini reaps what tools leave behind.
ENTRYPOINT ["/sbin/tini", "--", "stretto"]
CMD ["serve"]
