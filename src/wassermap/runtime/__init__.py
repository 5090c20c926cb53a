"""What compiled code runs on. It imports nothing of wassermap but `errors`.

`compiler` makes kernels and `kernel_cache` stores them; `lanes` are their SIMD values; `threads`
runs them; `polling` lets Ctrl-C in; `process` guards the settings that all threads share.
"""
