package sqlstore

var tokenTables tables
