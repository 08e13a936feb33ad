package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func (a *app) probeCommand() *cobra.Command {
	var flags clientFlags
	cmd := &cobra.Command{
		Use:   "probe ADDR",
		Short: "Time each route to a server, and show why it was chosen or rejected",
		Long: `Time each route to a server, and show why it was chosen or rejected.

A route's time is the median of three round trips of 32 KiB. No session is opened.`,
		Example: `  nnrp probe nnrp://localhost:4433
  nnrp probe nnrp://localhost --route unix:///run/nnrp.sock --policy prefer_ipc --json`,
		Args: arguments(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			options, err := flags.options(args[0])
			if err != nil {
				return err
			}
			return flags.bounded(ctx, func(ctx context.Context) error {
				routes, err := nnrp.Probe(ctx, withScheme(args[0]), options...)
				return errors.Join(blame(err), a.printRoutes(routes))
			})
		}),
	}
	flags.register(cmd)
	return cmd
}

type routeView struct {
	Transport gen.TransportID `json:"transport"`
	Provider  string          `json:"provider,omitempty"`
	Locator   string          `json:"locator,omitempty"`
	Secure    bool            `json:"secure"`
	RTT       float64         `json:"rtt_ms,omitempty"`
	Chosen    bool            `json:"chosen"`
	Rejection nnrp.Rejection  `json:"rejection,omitempty"`
	Reason    string          `json:"reason"`
}

func (a *app) printRoutes(routes []nnrp.Candidate) error {
	if len(routes) == 0 {
		return nil
	}
	views := make([]routeView, len(routes))
	for i, r := range routes {
		views[i] = routeView{r.Transport, r.Provider, r.Locator, r.Secure, milliseconds(r.RTT), r.Rejection == nnrp.NotRejected, r.Rejection, reason(r, routes)}
	}
	if a.json {
		return writeJSON(a.stdout, map[string]any{"routes": views})
	}
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CARRIER\tLOCATOR\tTLS\tTIME\tVERDICT")
	for _, v := range views {
		secure, rtt := "-", "-"
		if v.Secure {
			secure = "yes"
		} else if v.RTT > 0 {
			secure = "no"
		}
		if v.RTT > 0 {
			rtt = fmt.Sprintf("%.3f ms", v.RTT)
		}
		oneLine := strings.Join(strings.Fields(v.Reason), " ")
		fmt.Fprintf(escaper{table}, "%v\t%s\t%s\t%s\t%s: %s\n", v.Transport, cmp.Or(v.Locator, "-"), secure, rtt, cmp.Or(v.Rejection, "chosen"), oneLine)
	}
	return table.Flush()
}

func reason(route nnrp.Candidate, all []nnrp.Candidate) string {
	if route.Err != nil {
		return inFlagTerms(route.Err.Error())
	}
	var chosen nnrp.Candidate
	answered, fastest := 0, route.RTT
	for _, other := range all {
		if other.Rejection == nnrp.NotRejected {
			chosen = other
		}
		if other.Err == nil {
			answered, fastest = answered+1, min(fastest, other.RTT)
		}
	}
	switch {
	case answered == 1:
		return "the only route that answered"
	case chosen.RTT > fastest:
		return fmt.Sprintf("the policy prefers %v", chosen.Transport)
	default:
		return fmt.Sprintf("%v is the fastest", chosen.Transport)
	}
}
