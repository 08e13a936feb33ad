package openai

import "github.com/nnrpgo/nnrp-go/internal/driver"

func init() { driver.AddVerdicts(ErrNoCompletion) }
