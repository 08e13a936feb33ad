# An interpreter that has the authors' SDK: pip install nnrp-py==1.0.0rc4.post20
PYTHON ?= python3

.PHONY: python-tensors
python-tensors: ## Exchange tensors with the Python SDK (PYTHON=interpreter)
	PYTHON="$(PYTHON)" go test -tags python -count=1 -run TestPythonSDKExchangesTensors ./nnrp
