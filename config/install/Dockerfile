# Untried: no image has been built from this file. From the root of a checkout:
#
#   docker build -f config/install/Dockerfile -t baton .
#   docker run --gpus all --shm-size 1g --network host --stop-timeout 60 baton
#
# With the default config, the container listens only on the host's loopback address.

FROM nvidia/cuda:13.0.0-devel-ubuntu22.04 AS cuda

FROM debian:12 AS build
COPY --from=cuda /usr/local/cuda-13.0 /usr/local/cuda
COPY --from=cuda /usr/include/nccl.h /usr/local/cuda/include/
COPY --from=cuda /usr/lib/*-linux-gnu/libnccl.so.2 /usr/local/cuda/lib64/
RUN ln -s libnccl.so.2 /usr/local/cuda/lib64/libnccl.so
COPY . /source
# The build fails if the package lacks the CUDA or the NCCL module.
RUN BATON_BUILD=/build /source/scripts/package /baton.deb \
    && dpkg-deb --contents /baton.deb | grep libbaton-cuda.so \
    && dpkg-deb --contents /baton.deb | grep libbaton-nccl.so

FROM debian:12-slim
COPY --from=build /usr/local/cuda/lib64/libcudart.so.13 /usr/local/cuda/lib64/libcublasLt.so.13 \
    /usr/local/cuda/lib64/libnccl.so.2 /usr/local/cuda/lib64/
COPY --from=build /baton.deb /
RUN apt-get update && apt-get install --yes --no-install-recommends /baton.deb \
    && rm -rf /baton.deb /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /var/lib/baton baton
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
ENTRYPOINT ["baton"]
CMD ["up", "/etc/baton/baton.toml"]
