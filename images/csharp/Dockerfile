FROM sandtrail/conda AS fetch
ARG CONDA_CHANNEL
RUN conda-install /opt/conda 'dotnet-sdk 10.*' 'dotnet-runtime 10.*'

FROM sandtrail/bash
COPY --from=fetch /opt/conda/lib/dotnet /opt/dotnet
# The box has no locale data for .NET, and nothing to attach to its diagnostics.
ENV DOTNET_ROOT=/opt/dotnet DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 DOTNET_EnableDiagnostics=0 DOTNET_EnableWriteXorExecute=0 \
    DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1
RUN ln -s /opt/dotnet/dotnet /usr/local/bin/ \
 && version=$(dotnet --version) && echo ".NET SDK $version" > /etc/image-version
