package golink

import (
	"context"
	"net"

	"github.com/nnrpgo/nnrp-go/internal/driver"
)

// DialStream connects and sends nothing, for a tool that writes packets of its own.
func (d Dialer) DialStream(ctx context.Context, route driver.Route) (net.Conn, error) {
	return d.Dial(ctx, route.Locator, route.TLS)
}
