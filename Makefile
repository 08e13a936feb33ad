.DEFAULT_GOAL := test

include $(wildcard make/*.mk)
