package sqlstore

var channelTables tables
