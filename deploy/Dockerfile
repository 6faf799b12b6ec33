# From the top of the checkout: docker build -f deploy/Dockerfile -t pointsman .
FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends protobuf-compiler libprotobuf-dev
WORKDIR /build
COPY Cargo.toml Cargo.lock README.md ./
COPY src src
COPY tests/it tests/it
RUN --mount=type=cache,target=/build/target --mount=type=cache,target=/usr/local/cargo/registry \
    cargo build --release --locked && cp target/release/pointsman /usr/local/bin/
# One decision downloads the default encoder.
RUN pointsman init && HF_HOME=/opt/encoder pointsman route hello && chmod -R a+rX /opt/encoder

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /usr/local/bin/pointsman /usr/local/bin/
COPY --from=build --chown=65532:65532 /opt/encoder /opt/encoder
ENV HF_HOME=/opt/encoder POINTSMAN_CONFIG=/etc/pointsman/routes.yaml POINTSMAN_LISTEN=0.0.0.0:8080
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/pointsman"]
CMD ["serve"]
