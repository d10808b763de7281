package main

import (
	"fmt"
	"strings"
)

// Rows as the venue writes them. ROW becomes the number of the row, and SERIAL that of its frame or page.
const (
	tradeRow = `{"trade_id":1SERIALROW,"trade_id_str":"1SERIALROW","tx_hash":"` + txHash + `","type":"trade","market_id":0,"size":"0.3185",` +
		`"price":"2499.87","usd_amount":"796.208595","ask_id":281476612587355,"ask_id_str":"281476612587355","bid_id":562948334068259,` +
		`"bid_id_str":"562948334068259","ask_client_id":8812,"ask_client_id_str":"8812","bid_client_id":0,"bid_client_id_str":"0",` +
		`"ask_account_id":100,"bid_account_id":713204,"is_maker_ask":true,"block_height":198321831,"timestamp":1799000000654,` +
		`"taker_position_size_before":"-1.2500","taker_entry_quote_before":"3125.310000","taker_initial_margin_fraction_before":400,` +
		`"maker_fee":28,"maker_position_size_before":"12.0410","maker_entry_quote_before":"30098.284650",` +
		`"maker_initial_margin_fraction_before":1000,"transaction_time":1799000000654321}`
	orderRow = `{"order_index":28147661258ROW,"client_order_index":1ROW,"order_id":"28147661258ROW","client_order_id":"1ROW","market_index":0,` +
		`"owner_account_index":100,"initial_base_amount":"0.5000","price":"2499.87","nonce":1635876699,"remaining_base_amount":"0.1815",` +
		`"is_ask":true,"base_size":1815,"base_price":249987,"filled_base_amount":"0.3185","filled_quote_amount":"796.208595","side":"",` +
		`"type":"limit","time_in_force":"post-only","reduce_only":false,"trigger_price":"0.00","order_expiry":1801000000000,"status":"open",` +
		`"trigger_status":"na","trigger_time":0,"parent_order_index":0,"parent_order_id":"0","to_trigger_order_id_0":"0",` +
		`"to_trigger_order_id_1":"0","to_cancel_order_id_0":"0","integrator_fee_collector_index":"0","integrator_taker_fee":"0",` +
		`"integrator_maker_fee":"0","order_flags":0,"block_height":198321831,"timestamp":1799000000,"created_at":1799000000,` +
		`"updated_at":1799000000,"transaction_time":1799000000654321}`
	positionRow = `"1ROW":{"market_id":1ROW,"symbol":"ETH","initial_margin_fraction":"5.00","open_order_count":3,"pending_order_count":0,` +
		`"position_tied_order_count":0,"sign":-1,"position":"12.3595","avg_entry_price":"2499.65","position_value":"30897.143265",` +
		`"unrealized_pnl":"-2.719090","realized_pnl":"0.000000","liquidation_price":"4120.33","margin_mode":0,"margin_set_flag":1,` +
		`"allocated_margin":"0.000000"}`
	tickerRow = `{"s":"ETH","a":{"price":"2500.11","size":"3.1400"},"b":{"price":"2499.87","size":"0.3185"},"last_updated_at":1799000000654321}`
	txRow     = `{"hash":"` + txHash + `","type":15,"info":"{\"AccountIndex\":100,\"ApiKeyIndex\":4,\"MarketIndex\":0,\"Index\":8812,\"Nonce\":1ROW}",` +
		`"event_info":"{\"a\":100,\"i\":281476612587355,\"u\":8812,\"ae\":\"\"}","status":2,"transaction_index":7,"account_index":100,"api_key_index":4,` +
		`"nonce":1ROW,"expire_at":1799000120000,"block_height":198321831,"queued_at":1799000000650,"executed_at":1799000000654,` +
		`"sequence_index":1SERIALROW,"parent_hash":"","transaction_time":1799000000654321}`
	assetRow = `"1ROW":{"symbol":"LIT","asset_id":1ROW,"balance":"1520.25","locked_balance":"20.00","margin_mode":"disabled","margin_balance":"0.00"}`
	entryRow = `"1ROW":{"asset_id":1ROW,"avg_entry_price":"1.8342","asset_size":"1520.25","last_trade_id":16164557907}`
	statsRow = `{"symbol":"ETH","market_id":1ROW,"index_price":"2500.11","mark_price":"2499.96","mid_price":"2499.99","best_ask_price":"2500.11",` +
		`"best_bid_price":"2499.87","open_interest":"81235521.334100","open_interest_limit":"70000000000000.000000","funding_clamp_small":"0.0500",` +
		`"funding_clamp_big":"4.0000","last_trade_price":"2499.87","current_funding_rate":"0.0012","funding_rate":"0.0009",` +
		`"funding_timestamp":1798999200000,"daily_base_token_volume":199958.6931,"daily_quote_token_volume":471193598.847246,` +
		`"daily_price_low":2431.8,"daily_price_high":2533.02,"daily_price_change":-0.13114754098360656,"base_interest_rate":"0.0100"}`
	candleRow = `{"t":` + candleTime + `,"o":2498.5,"h":2501.12,"l":2497.93,"c":2499.87,"v":214.3391,"V":535811.204417,"i":16164557907}`
	noticeRow = `{"id":"liq:SERIALROW","created_at":"2027-01-03T18:13:20Z","updated_at":"2027-01-03T18:13:20Z","kind":"liquidation","account_index":100,` +
		`"content":{"id":"77","is_ask":true,"usdc_amount":"796.208595","size":"0.3185","market_index":0,"price":"2499.87","timestamp":1799000000,` +
		`"avg_price":"2499.87"},"ack":false,"acked_at":null}`
	marginFigures = `"collateral":"51200.000000","portfolio_value":"51197.280910","leverage":"0.60","available_balance":"49652.423747",` +
		`"margin_usage":"3.02","buying_power":"993048.474940"`

	candleTime = "1799000040000"
	txHash     = "019f2b9c1d7e44a0b3c8e5f60718293a4b5c6d7e8f90a1b2c3d4e5f60718293a4b5c6d7e8f90a1b2"
)

// rows joins n rows, numbered from first.
func rows(row string, first, n int) string {
	all := make([]string, n)
	for i := range all {
		all[i] = strings.ReplaceAll(row, "ROW", fmt.Sprintf("%04d", first+i))
	}
	return strings.Join(all, ",")
}

func withSerial(text string, serial int) string {
	return strings.ReplaceAll(text, "SERIAL", fmt.Sprintf("%09d", serial))
}
