package lightertest_test

import (
	"fmt"
	"log"

	"github.com/paceline/paceline/venue/lighter/lightertest"
)

// A client that paces nothing is refused from its 61st request.
func Example() {
	venue, err := lightertest.New(lightertest.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer venue.Close()

	for range 65 {
		if resp, err := venue.HTTPClient().Get(venue.URL() + "/api/v1/orderBooks"); err == nil {
			resp.Body.Close()
		}
	}
	fmt.Println(venue.Stats().Refused)
	// Output: map[read limit:5]
}
