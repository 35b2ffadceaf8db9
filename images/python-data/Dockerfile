ARG BASE=sandtrail/python
FROM $BASE
RUN apt-install python3-numpy python3-pandas python3-scipy python3-matplotlib ipython3 libopenblas0-pthread \
      python3-sklearn python3-sympy python3-sortedcontainers \
 && ln -s /usr/bin/ipython3 /usr/local/bin/ipython \
 && python3 -c 'import platform, numpy, pandas; print(f"Python {platform.python_version()} (NumPy {numpy.__version__}, pandas {pandas.__version__})")' > /etc/image-version
# Their caches and settings stay out of the job's folder.
ENV MPLBACKEND=Agg MPLCONFIGDIR=/tmp/matplotlib IPYTHONDIR=/tmp/ipython
